//! A part of the window as SVG, and from that as a PNG of print resolution. It is made of the shapes that were drawn.

use std::path::Path;

use anyhow::{Context, Result, bail};
use egui::epaint::{ClippedShape, ColorMode, TextShape};
use egui::{Color32, Mesh, Pos2, Rect, Shape, Stroke};
use resvg::{tiny_skia, usvg};

use super::action::Action;
use super::redaction::Redaction;
use super::state::ViewState;
use super::theme;
use crate::analysis::Analysis;
use crate::files;

/// Ten inches at 300 dots an inch.
const PRINT_WIDTH: f32 = 3000.0;

fn paint(attribute: &str, colour: Color32) -> String {
    match colour.to_srgba_unmultiplied() {
        [.., 0] => format!(" {attribute}=\"none\""),
        [red, green, blue, alpha] => format!(
            " {attribute}=\"#{red:02x}{green:02x}{blue:02x}\" {attribute}-opacity=\"{:.2}\"",
            f32::from(alpha) / 255.0
        ),
    }
}

fn style(fill: Color32, stroke: Stroke) -> String {
    format!(
        "{}{} stroke-width=\"{}\"",
        paint("fill", fill),
        paint("stroke", stroke.color),
        stroke.width
    )
}

fn outline(points: &[Pos2], is_closed: bool) -> String {
    let points: Vec<String> = points
        .iter()
        .map(|point| format!("{:.2},{:.2}", point.x, point.y))
        .collect();
    format!("M{}{}", points.join(" "), if is_closed { "z" } else { "" })
}

/// Triangles of one colour share a path, so that no seams show between them.
fn mesh(mesh: &Mesh) -> String {
    let triangles: Vec<_> = mesh
        .triangles()
        .map(|corners| corners.map(|at| mesh.vertices[at as usize]))
        .collect();
    let path = |alike: &[[egui::epaint::Vertex; 3]]| {
        let outlines: String = alike
            .iter()
            .map(|corners| outline(&corners.map(|corner| corner.pos), true))
            .collect();
        format!(
            "<path{} d=\"{outlines}\"/>",
            paint("fill", alike[0][0].color)
        )
    };
    triangles
        .chunk_by(|a, b| a[0].color == b[0].color)
        .map(path)
        .collect()
}

fn text(shape: &TextShape) -> String {
    let Some(font) = shape
        .galley
        .job
        .sections
        .first()
        .map(|section| &section.format.font_id)
    else {
        return String::new();
    };
    let weight = if font.family == theme::bold(0.0).family {
        600
    } else {
        400
    };
    let mut texts = String::new();
    for row in &shape.galley.rows {
        let colour = |glyph: &egui::epaint::text::Glyph| {
            let own = row
                .visuals
                .mesh
                .vertices
                .get(glyph.first_vertex as usize)
                .map(|vertex| vertex.color);
            shape
                .override_text_color
                .or(own.filter(|&own| own != Color32::PLACEHOLDER))
                .unwrap_or(shape.fallback_color)
        };
        for run in row.glyphs.chunk_by(|a, b| colour(a) == colour(b)) {
            let at = shape.pos + row.pos.to_vec2() + run[0].pos.to_vec2();
            let words = run.iter().map(|glyph| glyph.chr).collect::<String>();
            texts += &format!(
                "<text x=\"{:.1}\" y=\"{:.1}\" font-size=\"{}\" font-weight=\"{weight}\"{}>{}</text>",
                at.x,
                at.y,
                font.size,
                paint("fill", colour(&run[0])),
                html_escape::encode_text(&crate::base::show::inert(&words))
            );
        }
    }
    texts
}

fn element(shape: &Shape) -> String {
    match shape {
        Shape::Vec(shapes) => shapes.iter().map(element).collect(),
        Shape::Circle(it) => format!(
            "<circle cx=\"{}\" cy=\"{}\" r=\"{}\"{}/>",
            it.center.x,
            it.center.y,
            it.radius,
            style(it.fill, it.stroke)
        ),
        Shape::LineSegment { points, stroke } => format!(
            "<path{} d=\"{}\"/>",
            style(Color32::TRANSPARENT, *stroke),
            outline(points, false)
        ),
        Shape::Path(it) => {
            let colour = if let ColorMode::Solid(colour) = it.stroke.color {
                colour
            } else {
                Color32::TRANSPARENT
            };
            format!(
                "<path{} d=\"{}\"/>",
                style(it.fill, Stroke::new(it.stroke.width, colour)),
                outline(&it.points, it.closed)
            )
        }
        Shape::Rect(it) => format!(
            "<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\" rx=\"{}\"{}/>",
            it.rect.left(),
            it.rect.top(),
            it.rect.width().max(0.0),
            it.rect.height().max(0.0),
            it.corner_radius.nw,
            style(it.fill, it.stroke)
        ),
        Shape::Text(it) => text(it),
        Shape::Mesh(it) => mesh(it),
        // No pane draws the other kinds.
        _ => String::new(),
    }
}

/// Call it once the frame is drawn. Menus and tooltips lie on other layers, and stay out of it.
fn svg(ctx: &egui::Context, rect: Rect, redaction: &Redaction) -> String {
    let ground = ctx.global_style().visuals.window_fill;
    let is_inside = |it: &&ClippedShape| {
        it.shape
            .visual_bounding_rect()
            .intersect(it.clip_rect)
            .intersects(rect.shrink(2.0))
    };
    let mut shapes: Vec<ClippedShape> = ctx.graphics(|graphics| {
        graphics
            .get(egui::LayerId::background())
            .map(|list| list.all_entries().filter(is_inside).cloned().collect())
            .unwrap_or_default()
    });
    (shapes.iter_mut()).for_each(|it| redaction.apply(ctx, &mut it.shape));
    let view = |rect: Rect| {
        format!(
            "width=\"{2}\" height=\"{3}\" viewBox=\"{0} {1} {2} {3}\"",
            rect.left(),
            rect.top(),
            rect.width(),
            rect.height()
        )
    };
    // An inner svg element clips what it holds.
    let clipped = |alike: &[ClippedShape]| {
        let clip = alike[0].clip_rect.intersect(rect);
        let elements = alike
            .iter()
            .map(|it| element(&it.shape))
            .collect::<String>();
        format!(
            "<svg x=\"{}\" y=\"{}\" {}>{elements}</svg>\n",
            clip.left(),
            clip.top(),
            view(clip)
        )
    };
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" {} font-family=\"Inter, 'Segoe UI', sans-serif\" stroke-linejoin=\"round\" xml:space=\"preserve\">\n{}{}</svg>\n",
        view(rect),
        element(&Shape::rect_filled(rect, 0, ground)),
        shapes
            .chunk_by(|a, b| a.clip_rect == b.clip_rect)
            .map(clipped)
            .collect::<String>()
    )
}

fn png(svg: &str) -> Result<Vec<u8>> {
    let fonts = usvg::FontdbResolver::new(|| {
        let mut fonts = usvg::fontdb::Database::new();
        [theme::REGULAR_FACE, theme::BOLD_FACE]
            .into_iter()
            .for_each(|face| fonts.load_font_data(face.to_vec()));
        fonts
    });
    let tree = usvg::Tree::from_str(
        svg,
        &usvg::Options::default(),
        &usvg::Resolvers {
            font: &fonts,
            ..Default::default()
        },
    )?;
    let scale = PRINT_WIDTH / tree.size().width().max(tree.size().height());
    let size = tree
        .size()
        .to_int_size()
        .scale_by(scale)
        .context("the picture is empty")?;
    let mut pixels =
        tiny_skia::Pixmap::new(size.width(), size.height()).context("the picture is empty")?;
    resvg::render(
        &tree,
        tiny_skia::Transform::from_scale(scale, scale),
        &mut pixels.as_mut(),
    );
    Ok(pixels.encode_png()?)
}

/// `shown` is the capture in the window, if there is one.
pub(super) fn save(
    ctx: &egui::Context,
    rect: Rect,
    shown: Option<(&Analysis, &ViewState)>,
) -> Action {
    let redaction = shown
        .filter(|(_, state)| !state.exports_private)
        .map(|(analysis, _)| Redaction::of(analysis, ctx));
    let svg = svg(ctx, rect, &redaction.unwrap_or_default());
    Action::save(
        "Save as PNG or SVG",
        "graph.png".to_owned(),
        move |path: &Path, _| match path
            .extension()
            .map(|ending| ending.to_string_lossy().to_lowercase())
            .as_deref()
        {
            Some("svg") => files::write_bytes(path, svg.as_bytes()),
            Some("png") => files::write_bytes(path, &png(&svg)?),
            _ => bail!("end the name in .png or .svg"),
        },
    )
}
