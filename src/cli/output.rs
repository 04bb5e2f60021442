//! Where a command's results, messages and progress go.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::base::progress::Progress;
use crate::base::show;
use crate::files;
use crate::render::Block;
use crate::report::{self, json};

/// The bar shows only on a terminal, and only once a job has taken a moment.
pub(super) fn with_progress_bar<T>(job: impl FnOnce(&Progress) -> T) -> T {
    let progress = &Progress::default();
    let (done, waiting) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let mut bar = None;
            while waiting.recv_timeout(Duration::from_millis(200))
                == Err(mpsc::RecvTimeoutError::Timeout)
            {
                let style = || {
                    indicatif::ProgressStyle::with_template("{bar:40} {percent}%")
                        .unwrap_or(indicatif::ProgressStyle::default_bar())
                };
                bar.get_or_insert_with(|| indicatif::ProgressBar::new(1000).with_style(style()))
                    .set_position((progress.fraction() * 1000.0) as u64);
            }
            bar.inspect(indicatif::ProgressBar::finish_and_clear);
        });
        let _ends_the_bar = done;
        job(progress)
    })
}

/// To the file, or else to standard output. `write` is told whether it may use colour.
pub(super) fn deliver(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write, bool) -> Result<()>,
) -> Result<()> {
    if let Some(path) =
        path.filter(|&path| path != Path::new("-") && path != Path::new("/dev/stdout"))
    {
        return files::write(path, |file| write(file, false));
    }
    let is_styled = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    let choice = if is_styled {
        anstream::ColorChoice::Always
    } else {
        anstream::ColorChoice::AlwaysAnsi
    };
    let mut out = BufWriter::new(anstream::AutoStream::new(io::stdout().lock(), choice));
    match write(&mut out, is_styled).and_then(|()| Ok(out.flush()?)) {
        // The reader has seen enough, as `head` does.
        Err(error)
            if error
                .chain()
                .filter_map(|cause| cause.downcast_ref::<io::Error>())
                .any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) =>
        {
            Ok(())
        }
        result => result,
    }
}

pub(super) fn print_page(page: &[Block]) -> Result<()> {
    deliver(None, |out, is_styled| {
        Ok(out.write_all(crate::render::text(page, is_styled).as_bytes())?)
    })
}

/// A line about a file that was written.
pub(super) fn tell(message: &str) {
    writeln!(io::stderr(), "{}", show::inert(message)).ok();
}

#[derive(Clone, Copy, ValueEnum)]
enum PageFormat {
    Text,
    Json,
    Html,
    #[value(alias = "md")]
    Markdown,
}

/// The flags that say where a page goes, and in which format.
#[derive(Args)]
pub(super) struct OutputArgs {
    /// By default text, or what the file's name ends in
    #[arg(long)]
    format: Option<PageFormat>,
    /// Write to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl OutputArgs {
    /// For inputs that no argument names, such as the files in a folder.
    pub(super) fn protect(&self, inputs: &[PathBuf]) -> Result<()> {
        self.output.iter().try_for_each(|output| {
            files::protect_inputs(output, inputs.iter().map(PathBuf::as_path))
        })
    }

    pub(super) fn is_json(&self) -> bool {
        matches!(self.format(), PageFormat::Json)
    }

    pub(super) fn is_html(&self) -> bool {
        matches!(self.format(), PageFormat::Html)
    }

    fn format(&self) -> PageFormat {
        let by_name = match self
            .output
            .as_deref()
            .and_then(report::ReportFormat::of_path)
        {
            Some(report::ReportFormat::Json) => PageFormat::Json,
            Some(report::ReportFormat::Markdown) => PageFormat::Markdown,
            Some(report::ReportFormat::Html) => PageFormat::Html,
            _ => PageFormat::Text,
        };
        self.format.unwrap_or(by_name)
    }

    pub(super) fn deliver(
        &self,
        title: &str,
        page: &[Block],
        data: &impl serde::Serialize,
    ) -> Result<()> {
        deliver(self.output.as_deref(), |out, is_styled| {
            Ok(match self.format() {
                PageFormat::Text => out.write_all(crate::render::text(page, is_styled).as_bytes()),
                PageFormat::Html => out.write_all(crate::render::html(title, page).as_bytes()),
                PageFormat::Markdown => out.write_all(crate::render::markdown(page).as_bytes()),
                PageFormat::Json => json::write(out, data),
            }?)
        })
    }
}
