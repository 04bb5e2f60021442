//! The steps of a plan.

use crate::base::show;
use crate::planning::{PlanSummary, StepResult};
use crate::render::{Block, Cell, Page, Table};

pub(crate) fn steps(steps: &[StepResult], before_kbit_s: f64) -> Table {
    let mut left = before_kbit_s;
    let row = |(step, number): (&StepResult, usize)| {
        left -= step.saving_kbit_s;
        vec![
            Cell::Sentence(format!("{number}. {}", step.fix)),
            Cell::decimal(step.saving_kbit_s),
            Cell::decimal(left),
            Cell::Figure(step.max_added_delay_ms, 0),
        ]
    };
    Table::new(
        &["Step", "Saves\nkbit/s", "Leaves\nkbit/s", "Delay\nms"],
        steps.iter().zip(1..).map(row),
    )
}

/// For each step that has them, how it is made and what it gives up.
pub(crate) fn details(steps: &[StepResult]) -> Vec<Block> {
    let mut told = Vec::new();
    let detail = |(step, number): (&StepResult, usize)| {
        let how = step
            .how
            .filter(|it| !told.contains(it))
            .inspect(|it| told.push(*it));
        let error = step.error.as_ref().map(|it| format!("It leaves {it}."));
        let parts: Vec<String> = error.into_iter().chain(how.map(str::to_owned)).collect();
        (!parts.is_empty()).then(|| Block::Remark(format!("Step {number}. {}", parts.join(" "))))
    };
    steps.iter().zip(1..).filter_map(detail).collect()
}

/// Its first steps, and what all of them give.
pub(crate) fn outline(outline: &PlanSummary) -> Page {
    const TOLD: usize = 3;
    let (first, later) = outline.steps.split_at(outline.steps.len().min(TOLD));
    let saving = |steps: &[StepResult]| steps.iter().map(|step| step.saving_kbit_s).sum::<f64>();
    let (before, after) = (
        outline.before_kbit_s,
        outline.before_kbit_s - saving(&outline.steps),
    );
    let subject = if later.is_empty() {
        "The plan".to_owned()
    } else {
        format!("With {}, the plan", show::counted(later.len(), "more step"))
    };
    let change = format!(
        "from {} to {} kbit/s",
        show::brief(before),
        show::brief(after)
    );
    let result = match outline.verdict {
        Some(verdict) => format!(
            "{subject} takes the game {change}, and the verdict would be {}. `wiregrove plan` has the detail.",
            verdict.name()
        ),
        None => format!(
            "{subject} takes a sample of this large capture {change}: {}, {}. `wiregrove plan` replays all of it, and gives the verdict.",
            show::counted(outline.sample.0, "link"),
            show::range(outline.sample.1)
        ),
    };
    vec![
        Block::Heading("Plan".to_owned()),
        Block::Table(steps(first, before)),
        Block::Remark(result),
    ]
}
