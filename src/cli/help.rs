//! The first page of help, with the commands grouped by job.

use clap::Command;

/// Every command that is not hidden stands here once.
const JOBS: [(&str, &[&str]); 6] = [
    (
        "Usual commands",
        &["report", "init", "record", "compare", "plan"],
    ),
    (
        "Find why it lags",
        &["explain", "join", "relay", "rehearse", "phases"],
    ),
    (
        "Find what costs bytes",
        &["messages", "fields", "bytes", "whatif", "infer"],
    ),
    (
        "Follow a playtest, or many nights",
        &["watch", "interfaces", "trend"],
    ),
    ("Size the servers", &["project", "budget", "model"]),
    ("Learn and set up", &["rules", "sample", "completions"]),
];

/// clap has one heading for all commands, so this lists them in its place.
pub(super) fn grouped_by_job(command: Command) -> Command {
    let (header, literal) = (
        *command.get_styles().get_header(),
        *command.get_styles().get_literal(),
    );
    let mut listing = String::new();
    for (job, names) in JOBS {
        listing += &format!("\n{header}{job}:{header:#}\n");
        for found in names.iter().filter_map(|it| command.find_subcommand(it)) {
            let (name, about) = (
                found.get_name(),
                found.get_about().cloned().unwrap_or_default(),
            );
            listing += &format!("  {literal}{name:<11}{literal:#}  {about}\n");
        }
    }
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n{listing}\n{header}To open the window:{header:#}\n{{positionals}}\n{{options}}{{after-help}}"
    ))
}
