//! What the user should know beside the findings.

use super::Measurement;
use crate::base::show;
use crate::capture::{LinkId, Note, NoteKind};
use crate::game::HostPattern;

impl Measurement {
    /// About the capture, the game, and settings that had no effect.
    pub fn notes(&self) -> Vec<Note> {
        let (game, profile) = (self.game(), &self.study.profile);
        let unknown = profile
            .policy
            .ignores
            .iter()
            .filter(|ignore| game.host_called(&ignore.host).is_none());
        let unused = unknown.map(|ignore| Note {
            kind: NoteKind::UnusedSetting,
            message: show::inert(&format!(
                "The profile turns {} off for {}, but the capture has no such host.",
                ignore.rule, ignore.host
            )),
        });
        let is_unused = |name: &&String| {
            self.capture().conversations.iter().all(|it| {
                self.capture()
                    .declaration(it.first)
                    .is_none_or(|it| it.name != **name)
            })
        };
        let undeclared =
            profile.decoder_settings.declarations.iter().map(|declaration| &declaration.name).filter(is_unused).map(|name| {
                Note {
                    kind: NoteKind::UnusedSetting,
                    message: format!(
                        "No flow in the capture has the ports, network and transport of the declared protocol {name}."
                    ),
                }
            });
        let has_socket = |server: &&HostPattern| {
            let mut links = game.game_links().map(|link| self.capture().link(link));
            links.any(|link| server.matches(link.from) || server.matches(link.to))
        };
        let absent = profile
            .file
            .game
            .servers
            .iter()
            .filter(|it| !has_socket(it));
        let absent = absent.map(|server| Note {
            kind: NoteKind::UnusedSetting,
            message: format!("{server} is given as the server, but the game has no such socket."),
        });
        let is_emptied = game.architecture.is_some() && self.game_links().next().is_none();
        let emptied = is_emptied.then(|| Note {
            kind: NoteKind::NoGame,
            message: "The range and the filter leave no game traffic to check.".to_owned(),
        });
        self.capture()
            .notes
            .iter()
            .chain(&game.notes)
            .cloned()
            .chain(unused)
            .chain(undeclared)
            .chain(absent)
            .chain(self.encryption_note())
            .chain(self.key_notes())
            .chain(self.unread_notes())
            .chain(emptied)
            .collect()
    }

    fn encryption_note(&self) -> Option<Note> {
        let capture = self.capture();
        let is_shut =
            |link: LinkId| capture.protocol(link) == Some("unreal") && capture.is_encrypted(link);
        let message = "Unreal's connection is encrypted or compressed after its handshake. With those packet handlers turned off for a test, \
the report would show bytes by actor class, loss and round trips.";
        self.game().game_links().any(is_shut).then(|| Note {
            kind: NoteKind::Encrypted,
            message: message.to_owned(),
        })
    }
}
