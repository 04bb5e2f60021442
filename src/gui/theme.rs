//! Colours by role, fonts, and the style of both themes.

use std::sync::Arc;

use egui::{
    Color32, CornerRadius, FontData, FontFamily, FontId, RichText, Stroke, TextStyle, Theme, Ui,
    vec2,
};

use crate::analysis::Verdict;
use crate::game::HostColour;
use crate::render::{Tint, palette};
use crate::rules::Severity;

/// The colours of one theme.
pub(super) struct Colours {
    pub is_dark: bool,
    pub backdrop: Color32,
    pub pane: Color32,
    pub raised: Color32,
    pub control: Color32,
    pub line: Color32,
    pub selected: Color32,
    pub text: Color32,
    pub weak: Color32,
    pub accent: Color32,
    pub good: Color32,
    pub warning: Color32,
    pub error: Color32,
}

const fn hex(rgb: u32) -> Color32 {
    Color32::from_rgb((rgb >> 16) as u8, (rgb >> 8) as u8, rgb as u8)
}

pub(super) const DARK: Colours = Colours {
    is_dark: true,
    backdrop: hex(0x121418),
    pane: hex(0x1b1e24),
    raised: hex(0x242830),
    control: hex(0x2f3540),
    line: hex(0x2d323b),
    selected: hex(0x27374f),
    text: hex(0xdfe3ea),
    weak: hex(0x939baa),
    accent: hex(0x62a8ff),
    good: hex(0x58cb8f),
    warning: hex(0xe9b949),
    error: hex(0xf4686f),
};

const LIGHT: Colours = Colours {
    is_dark: false,
    backdrop: hex(0xe9ebef),
    pane: hex(0xffffff),
    raised: hex(0xf3f5f8),
    control: hex(0xe1e5eb),
    line: hex(0xdde1e7),
    selected: hex(0xd9e8fc),
    text: hex(0x1c2129),
    weak: hex(0x5c6573),
    accent: hex(0x0b6bcb),
    good: hex(0x137a47),
    warning: hex(0xa86f00),
    error: hex(0xc92a35),
};

pub(super) fn colours(ui: &Ui) -> &'static Colours {
    if ui.visuals().dark_mode {
        &DARK
    } else {
        &LIGHT
    }
}

pub(super) fn rgb([red, green, blue]: palette::Rgb) -> Color32 {
    Color32::from_rgb(red, green, blue)
}

impl Colours {
    pub(super) fn tint(&self, tint: Tint) -> Color32 {
        rgb(palette::tint(tint, self.is_dark))
    }

    pub(super) fn host(&self, hue: HostColour) -> Color32 {
        self.tint(Tint::Host(hue))
    }

    pub(super) fn severity(&self, severity: Severity) -> Color32 {
        [self.accent, self.warning, self.error][severity as usize]
    }

    pub(super) fn verdict(&self, verdict: Verdict) -> Color32 {
        match verdict {
            Verdict::Pass => self.good,
            Verdict::Inconclusive => self.warning,
            Verdict::Fail => self.error,
        }
    }
}

pub(super) static REGULAR_FACE: &[u8] = include_bytes!("../../assets/fonts/Inter-Regular.otf");
pub(super) static BOLD_FACE: &[u8] = include_bytes!("../../assets/fonts/Inter-SemiBold.otf");

pub(super) const BODY: FontId = FontId::proportional(13.0);
pub(super) const SMALL: FontId = FontId::proportional(11.5);
pub(super) const MONO: FontId = FontId::monospace(11.5);

pub(super) fn bold(size: f32) -> FontId {
    FontId::new(size, FontFamily::Name("bold".into()))
}

pub(super) fn title(text: impl Into<String>) -> RichText {
    RichText::new(text).font(bold(13.0))
}

pub(super) fn remark(text: impl Into<String>) -> RichText {
    RichText::new(text).font(SMALL).weak()
}

pub(super) fn install(ctx: &egui::Context) {
    let mut fonts = egui::FontDefinitions::default();
    let faces: [(&str, FontFamily, &[u8]); 3] = [
        ("regular", FontFamily::Proportional, REGULAR_FACE),
        ("bold", bold(0.0).family, BOLD_FACE),
        (
            "mono",
            FontFamily::Monospace,
            include_bytes!("../../assets/fonts/JetBrainsMono-Regular.ttf"),
        ),
    ];
    for (name, family, bytes) in faces {
        fonts
            .font_data
            .insert(name.to_owned(), Arc::new(FontData::from_static(bytes)));
        fonts
            .families
            .entry(family)
            .or_default()
            .insert(0, name.to_owned());
    }
    ctx.set_fonts(fonts);
    ctx.style_mut_of(Theme::Dark, |style| restyle(style, &DARK));
    ctx.style_mut_of(Theme::Light, |style| restyle(style, &LIGHT));
}

fn restyle(style: &mut egui::Style, colours: &Colours) {
    let sizes = [
        (TextStyle::Body, BODY),
        (TextStyle::Button, BODY),
        (TextStyle::Small, SMALL),
        (TextStyle::Monospace, MONO),
        (TextStyle::Heading, bold(16.0)),
    ];
    style.text_styles.extend(sizes);
    style.spacing.item_spacing = vec2(8.0, 5.0);
    style.spacing.button_padding = vec2(8.0, 3.0);
    style.spacing.interact_size.y = 22.0;
    style.spacing.window_margin = 14.into();
    style.spacing.combo_height = 420.0;
    style.spacing.tooltip_width = 380.0;
    style.spacing.scroll = egui::style::ScrollStyle {
        bar_width: 5.0,
        bar_inner_margin: 4.0,
        ..egui::style::ScrollStyle::solid()
    };
    style.interaction.selectable_labels = false;
    style.interaction.tooltip_delay = 0.25;

    let visuals = &mut style.visuals;
    (
        visuals.panel_fill,
        visuals.window_fill,
        visuals.faint_bg_color,
    ) = (colours.backdrop, colours.pane, colours.raised);
    (visuals.extreme_bg_color, visuals.text_edit_bg_color) = (colours.raised, Some(colours.raised));
    (visuals.warn_fg_color, visuals.error_fg_color) = (colours.warning, colours.error);
    (visuals.weak_text_color, visuals.hyperlink_color) = (Some(colours.weak), colours.accent);
    (visuals.selection.bg_fill, visuals.selection.stroke) =
        (colours.selected, Stroke::new(1.0, colours.accent));
    visuals.window_stroke = Stroke::new(1.0, colours.control);
    visuals.window_corner_radius = CornerRadius::same(8);
    visuals.window_highlight_topmost = false;
    let widgets = &mut visuals.widgets;
    let lifted = colours.control.lerp_to_gamma(colours.weak, 0.22);
    let states = [
        (&mut widgets.noninteractive, colours.pane),
        (&mut widgets.inactive, colours.control),
        (&mut widgets.hovered, lifted),
        (&mut widgets.active, lifted),
        (&mut widgets.open, lifted),
    ];
    for (state, fill) in states {
        (state.bg_fill, state.weak_bg_fill, state.fg_stroke.color) = (fill, fill, colours.text);
        (state.corner_radius, state.expansion) = (CornerRadius::same(5), 0.0);
    }
    widgets.noninteractive.bg_stroke.color = colours.line;
    widgets.hovered.bg_stroke.color = lifted;
    widgets.active.bg_stroke.color = colours.accent;
}
