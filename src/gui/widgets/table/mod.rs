//! A table of any length that makes only the rows in view. Every table sorts, copies and exports.

mod cells;
mod columns;

use std::sync::Arc;

use egui::{Align2, Color32, Key, Rect, Response, Role, Sense, Stroke, Ui, WidgetInfo, pos2, vec2};

use super::copy_item;
use super::icons::{self, Icon};
use super::long_list::{BAR, LongList};
use crate::base::show;
use crate::gui::action::Action;
use crate::gui::scene::PageContext;
use crate::gui::theme::{self, colours};
use crate::gui::{export, keyboard};
use crate::render::Cell;
use columns::{ColumnSpan, ColumnWidths};

pub(crate) const ROW_HEIGHT: f32 = 21.0;
/// Right of the last column, for the table's own menu.
const MENU_WIDTH: f32 = 14.0;
/// More would stall the window, and the program that they are pasted into.
const MOST_COPIED: usize = 10_000;

/// The column to sort by, and whether in descending order.
pub(crate) type Sort = Option<(usize, bool)>;

/// Adds items to a cell's menu, given its row and column.
type Menu<'a> = &'a dyn Fn(&mut Ui, usize, usize);

pub(crate) fn order(a: &Cell, b: &Cell, is_descending: bool) -> std::cmp::Ordering {
    let (a, b) = if is_descending { (b, a) } else { (a, b) };
    match (a, b) {
        (Cell::Host(a, ..), Cell::Host(b, ..)) => a.cmp(b),
        _ if a.is_text() => a.to_string().cmp(&b.to_string()),
        _ => a.sort_number().total_cmp(&b.sort_number()),
    }
}

/// A table that works out only the rows in view.
pub(crate) struct TableWidget<'a> {
    pub name: &'a str,
    pub headers: Vec<String>,
    pub rows: usize,
    /// Shared with the thread that exports it.
    pub row: Arc<dyn Fn(usize) -> Vec<Cell> + Send + Sync>,
    pub selected: Option<usize>,
    /// Where the arrow keys start from while no row is selected.
    pub near: Option<usize>,
    pub tint: Option<&'a dyn Fn(usize) -> Option<Color32>>,
    /// Of a row's [`Cell::Share`].
    pub bar_colour: Option<&'a dyn Fn(usize) -> Color32>,
    /// For a long table, whose owner sorts it in the background. Any other sorts itself.
    pub sort: Option<&'a mut Sort>,
    pub menu: Option<Menu<'a>>,
    /// The headers of the columns that are folded away last, the most important first. The rest go from the right.
    pub keeps: &'a [&'a str],
    /// The arrow keys move through its rows.
    pub takes_keys: bool,
    /// Its last row stays in view.
    pub shows_end: bool,
}

#[derive(Clone, Default)]
struct Memory {
    list: LongList,
    columns: ColumnWidths,
    sort: Sort,
    revealed: Option<usize>,
    /// The row that the keys are on, in a table whose rows cannot be selected.
    cursor: Option<usize>,
    menu_column: usize,
    is_menu_by_key: bool,
}

fn line_of(cells: &[Cell], between: &str) -> String {
    cells
        .iter()
        .map(Cell::to_string)
        .collect::<Vec<_>>()
        .join(between)
}

impl<'a> TableWidget<'a> {
    pub(crate) fn new(
        name: &'a str,
        headers: Vec<String>,
        rows: usize,
        row: impl Fn(usize) -> Vec<Cell> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            headers,
            rows,
            row: Arc::new(row),
            selected: None,
            near: None,
            tint: None,
            bar_colour: None,
            sort: None,
            menu: None,
            keeps: &[],
            takes_keys: false,
            shows_end: false,
        }
    }

    pub(crate) fn of(name: &'a str, table: &crate::render::Table) -> Self {
        let rows = table.rows.clone();
        Self::new(name, table.headers.clone(), rows.len(), move |row| {
            rows[row].clone()
        })
    }

    fn header_height(&self) -> f32 {
        if self.headers.iter().any(|header| header.contains('\n')) {
            32.0
        } else {
            20.0
        }
    }

    pub(crate) fn full_height(&self) -> f32 {
        self.header_height() + self.rows as f32 * ROW_HEIGHT + BAR
    }

    /// Puts the rows in the order of its own sort. Returns the row at each place.
    fn sort_itself(&mut self, sort: Sort) -> Option<Arc<[usize]>> {
        let (column, is_descending) = sort?;
        let mut keyed: Vec<(Cell, usize)> = (0..self.rows)
            .map(|row| ((self.row)(row).swap_remove(column), row))
            .collect();
        keyed.sort_by(|a, b| order(&a.0, &b.0, is_descending));
        let rows: Arc<[usize]> = keyed.into_iter().map(|(_, row)| row).collect();
        let (unsorted, shared) = (self.row.clone(), rows.clone());
        self.row = Arc::new(move |place| unsorted(shared[place]));
        self.selected = rows.iter().position(|&row| Some(row) == self.selected);
        Some(rows)
    }

    /// The place that the keys lead to.
    fn stepped(&self, ui: &Ui, from: Option<usize>, page: f32) -> Option<usize> {
        let step = Some(keyboard::row_steps(ui, (page - 1.0).max(1.0) as i64))
            .filter(|&step| step != 0)?;
        let place =
            from.or(self.near).unwrap_or(0) as i64 + step - i64::from(from.is_none() && step > 0);
        Some(place.min(self.rows as i64 - 1).max(0) as usize)
            .filter(|&place| Some(place) != from && place < self.rows)
    }

    /// Fills the rest of `ui`. Returns the row that was clicked, or that a key led to.
    pub(crate) fn show<'s>(
        mut self,
        ui: &mut Ui,
        stage: impl Into<PageContext<'s>>,
    ) -> Option<usize> {
        let (stage, rect): (PageContext, _) = (stage.into(), ui.available_rect_before_wrap());
        ui.advance_cursor_after_rect(rect);
        let builder = egui::UiBuilder::new().id_salt((self.name, &self.headers));
        let ui = &mut ui.new_child(builder.max_rect(rect));
        let (id, colours) = (ui.scope_id(), colours(ui));
        let mut memory: Memory = ui.data_mut(|data| data.get_temp(id)).unwrap_or_default();
        let sorted = self.sort_itself(memory.sort);
        let row_at = |place: usize| sorted.as_ref().map_or(place, |rows| rows[place]);
        let (head, body) = rect.split_top_bottom_at_y(rect.top() + self.header_height());

        let marked = self.selected.or(memory
            .cursor
            .filter(|&place| place < self.rows && keyboard::is_in_focused_pane(ui)));
        let mut chosen = self
            .takes_keys
            .then(|| self.stepped(ui, marked, body.height() / ROW_HEIGHT))
            .flatten();
        memory.cursor = chosen.or(memory.cursor.filter(|_| self.selected.is_none()));
        if let Some(place) = marked.filter(|_| marked != memory.revealed) {
            memory.list.reveal(place, body.height() / ROW_HEIGHT);
        }
        memory.revealed = marked;
        if self.shows_end {
            memory.list.reveal(self.rows, 1.0);
        }
        let (visible, first_top) = memory.list.show(ui, body, rect, self.rows, ROW_HEIGHT);
        let rows: Vec<Vec<Cell>> = visible.clone().map(&*self.row).collect();
        let spans = memory.columns.lay_out(
            ui,
            rect.with_max_x(rect.right() - MENU_WIDTH),
            &self.headers,
            self.keeps,
            &rows,
        );
        self.show_header(ui, head, &spans, rows.first(), &mut memory.sort);
        self.show_own_menu(ui, head, &mut memory.columns, stage);

        let painter = ui.painter_at(body);
        for (place, cells) in visible.clone().zip(&rows) {
            let row = row_at(place);
            let top = first_top + (place - visible.start) as f32 * ROW_HEIGHT;
            let line = Rect::from_x_y_ranges(body.x_range(), top..=top + ROW_HEIGHT);
            let response = ui.interact(line.intersect(body), id.with(place), Sense::CLICK);
            let is_marked = marked == Some(place);
            response.widget_info(|| {
                WidgetInfo::selected(Role::Row, true, is_marked, line_of(cells, " | "))
            });
            let tint = self
                .tint
                .and_then(|tint| tint(row))
                .map(|tint| tint.gamma_multiply(0.22));
            let fill = is_marked
                .then_some(colours.selected)
                .or(response.hovered().then_some(colours.raised))
                .or(tint);
            painter.extend(fill.map(|fill| egui::Shape::rect_filled(line, 4, fill)));
            let bar_colour = self.bar_colour.map_or(colours.accent, |colour| colour(row));
            for span in &spans {
                let rect = Rect::from_x_y_ranges(span.x, line.y_range());
                let cell = &cells[span.column];
                cells::paint(&painter, rect, cell, colours, bar_colour, stage);
            }
            chosen = chosen.or(response.clicked().then_some(place));
            if let Some(pointer) = response
                .interact_pointer_pos()
                .filter(|_| response.secondary_clicked())
            {
                let span = spans
                    .iter()
                    .rfind(|span| span.x.min - columns::LEAST_GAP <= pointer.x);
                (memory.menu_column, memory.is_menu_by_key) =
                    (span.map_or(0, |span| span.column), false);
            }
            if self.takes_keys && is_marked && keyboard::take(ui, Key::Enter) > 0 {
                (memory.menu_column, memory.is_menu_by_key) = (0, true);
                egui::Popup::open_id(ui.ctx(), egui::Popup::default_response_id(&response));
            }
            self.show_row_menu(&response, row, cells, &memory, stage);
            let is_cut_short = |span: &ColumnSpan| span.is_squeezed && cells[span.column].is_text();
            if memory.columns.folded > 0 || spans.iter().any(is_cut_short) {
                response.on_hover_ui(|ui| cells::in_full(ui, &self.headers, cells));
            }
        }
        ui.data_mut(|data| data.insert_temp(id, memory));
        chosen.inspect(|_| ui.ctx().request_repaint()).map(row_at)
    }

    fn show_row_menu(
        &self,
        response: &Response,
        row: usize,
        cells: &[Cell],
        memory: &Memory,
        stage: PageContext,
    ) {
        let popup = egui::Popup::context_menu(response);
        let popup = if memory.is_menu_by_key {
            popup.at_position(response.rect.left_bottom())
        } else {
            popup
        };
        popup.show(|ui| {
            if memory.is_menu_by_key {
                keyboard::focus_next_widget(ui);
            }
            if let Some(menu) = self.menu {
                menu(ui, row, memory.menu_column);
                ui.separator();
            }
            copy_item(ui, "Copy the cell", || {
                cells[memory.menu_column].to_string()
            });
            copy_item(ui, "Copy the row", || line_of(cells, "\t"));
            self.whole_table_items(ui, stage);
        });
    }

    fn whole_table_items(&self, ui: &mut Ui, stage: PageContext) {
        copy_item(ui, "Copy the table", || {
            if self.rows > MOST_COPIED {
                stage.actions.push(Action::Tell(format!(
                    "Copied the first {} rows. An export holds all.",
                    show::count(MOST_COPIED)
                )));
            }
            let header = self
                .headers
                .iter()
                .map(|header| Cell::Text(header.replace('\n', " ")))
                .collect();
            let rows = [header]
                .into_iter()
                .chain((0..self.rows.min(MOST_COPIED)).map(&*self.row));
            rows.map(|cells: Vec<Cell>| line_of(&cells, "\t") + "\n")
                .collect()
        });
        if ui.button("Export the table as CSV…").clicked() {
            stage.actions.push(export::table(
                stage.scene,
                self.name,
                self.headers.clone(),
                self.rows,
                self.row.clone(),
            ));
        }
    }

    fn show_own_menu(&self, ui: &Ui, head: Rect, columns: &mut ColumnWidths, stage: PageContext) {
        let centre = pos2(head.right() - 6.0, head.top() + 8.0);
        let button = icons::button(ui, centre, Icon::More, &format!("Menu of {}", self.name));
        let hint = match columns.folded {
            0 => "Copy or export".to_owned(),
            folded => {
                Icon::More.paint(ui.painter(), centre, colours(ui).accent);
                format!(
                    "{} folded away for want of room",
                    show::counted(folded, "column")
                )
            }
        };
        egui::Popup::menu(&button.on_hover_text(hint)).show(|ui| {
            ui.checkbox(
                &mut columns.shows_all,
                "Show every column, and scroll sideways",
            );
            self.whole_table_items(ui, stage);
        });
    }

    fn show_header(
        &mut self,
        ui: &Ui,
        head: Rect,
        spans: &[ColumnSpan],
        first_row: Option<&Vec<Cell>>,
        own_sort: &mut Sort,
    ) {
        let (painter, colours) = (ui.painter_at(head), colours(ui));
        let sort = self.sort.as_deref_mut().unwrap_or(own_sort);
        for &ColumnSpan { column, x, .. } in spans {
            let header = &self.headers[column];
            let is_text = first_row.is_none_or(|row| row[column].is_text());
            let area = Rect::from_x_y_ranges(x.expand(3.0), head.y_range()).intersect(head);
            let response =
                ui.interact(area, ui.scope_id().with(("header", column)), Sense::click());
            response.widget_info(|| {
                WidgetInfo::labeled(Role::ColumnHeader, true, header.replace('\n', " "))
            });
            let first = (column, !is_text);
            if response.on_hover_text("Click to sort").clicked() {
                *sort = match *sort {
                    Some(current) if current == first => Some((column, !first.1)),
                    Some((current, _)) if current == column => None,
                    _ => Some(first),
                };
                ui.ctx().request_repaint();
            }
            let is_sorted = sort.is_some_and(|(sorted, _)| sorted == column);
            let (edge, align) = if is_text {
                (x.min, Align2::LEFT_TOP)
            } else {
                (x.max, Align2::RIGHT_TOP)
            };
            for (text, line) in header.lines().zip(0_u8..) {
                let at = pos2(edge, head.top()) + vec2(0.0, 1.0 + 13.0 * f32::from(line));
                painter.text(
                    at,
                    align,
                    text,
                    theme::SMALL,
                    if is_sorted {
                        colours.accent
                    } else {
                        colours.weak
                    },
                );
            }
        }
        painter.hline(
            head.x_range(),
            head.bottom() - 1.5,
            Stroke::new(1.0, colours.line),
        );
    }
}
