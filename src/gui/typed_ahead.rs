//! Keys that are typed right after a command that asks for a name. Its text box takes a few frames to open and to get
//! the focus, and until then they would be lost, or taken for commands.

use egui::{Context, Event};

use super::commands::MenuCommand;

/// The keys that wait for the text box.
#[derive(Default)]
pub(super) struct TypedAhead(Vec<Event>);

fn is_typing(event: &Event) -> bool {
    matches!(event, Event::Key { .. } | Event::Text(_) | Event::Paste(_))
}

/// Takes this frame's keys.
pub(super) fn take_all(ctx: &Context) -> Vec<Event> {
    ctx.input_mut(|input| input.events.extract_if(.., |it| is_typing(it)).collect())
}

/// Takes those of this frame's keys that follow one of the commands.
pub(super) fn take_after(ctx: &Context, commands: &[&MenuCommand]) -> Vec<Event> {
    let is_command = |event: &Event| match event {
        Event::Key {
            key,
            pressed: true,
            modifiers,
            ..
        } => (commands.iter().filter_map(|command| command.keys))
            .any(|keys| keys.logical_key == *key && modifiers.matches_exact(keys.modifiers)),
        _ => false,
    };
    ctx.input_mut(|input| {
        let Some(command) = input.events.iter().position(is_command) else {
            return Vec::new();
        };
        // A letter comes as a key and then as text.
        let has_text = matches!(input.events.get(command + 1), Some(Event::Text(_)));
        let first = command + 1 + usize::from(has_text);
        input
            .events
            .extract_if(first.., |it| is_typing(it))
            .collect()
    })
}

impl TypedAhead {
    pub(super) fn add(&mut self, keys: Vec<Event>, ctx: &Context) {
        self.0.extend(keys);
        if !self.0.is_empty() {
            ctx.request_repaint();
        }
    }

    pub(super) fn hold_after(&mut self, ctx: &Context, commands: &[&MenuCommand]) {
        self.add(take_after(ctx, commands), ctx);
    }

    /// Puts the waiting keys before this frame's. While they `must_wait`, this frame's join them instead.
    pub(super) fn release(&mut self, ctx: &Context, must_wait: bool) {
        if must_wait {
            return self.add(take_all(ctx), ctx);
        }
        // What follows the name's end is a command again, and waits for the next frame.
        let ends_name = |event: &Event| {
            matches!(
                event,
                Event::Key {
                    key: egui::Key::Enter | egui::Key::Escape,
                    pressed: true,
                    ..
                }
            )
        };
        let len = self.0.iter().position(ends_name);
        let keys: Vec<Event> = self
            .0
            .drain(..len.map_or(self.0.len(), |at| at + 1))
            .collect();
        if !self.0.is_empty() {
            self.add(take_all(ctx), ctx);
        }
        ctx.input_mut(|input| drop(input.events.splice(0..0, keys)));
    }
}
