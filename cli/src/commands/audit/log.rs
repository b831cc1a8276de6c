//! `chap log`.

use std::collections::BTreeMap;
use std::io::Write;

use chap_core::{Entry, Text, object};

use crate::support::error::CliResult;
use crate::support::escape::{escape_control_chars, truncate_escaped};
use crate::support::target::TargetArgs;
use crate::support::terminal::print_json;

const DETAIL_WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Log {
    #[command(flatten)]
    target: TargetArgs,
    /// Only this task's history
    #[arg(long)]
    task: Option<Text>,
    /// Only calls of this method
    #[arg(long)]
    method: Option<Text>,
    /// Only calls from this member
    #[arg(long)]
    from: Option<Text>,
    /// Start at this entry
    #[arg(long, value_name = "SEQ", default_value_t = 0)]
    since: u64,
    /// Print one JSON entry per line
    #[arg(long)]
    json: bool,
}

impl Log {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let filter = object! { "task_id": self.task, "method": self.method, "from": self.from }?;
        let session = self.target.open_session(None)?;
        session.read_log(self.since, None, Some(&filter), |entry| match self.json {
            true => print_json(out, &entry),
            false => Ok(writeln!(out, "{}", format_entry(&entry))?),
        })
    }
}

fn format_entry(entry: &Entry) -> String {
    let params = entry.params();
    // One pass, because each lookup by name would scan the artefact again.
    let params: BTreeMap<_, _> = params.members().collect();
    let get_text = |name: &str| params.get(name)?.text().map(Text::from);
    let task = get_text("task_id").or_else(|| entry.get_assigned("task_id")?.deserialize().ok());
    let refused = entry.refused.map(|code| format!("REFUSED {}", code.0));
    let detail_fields = [
        "kind",
        "type",
        "role",
        "uri",
        "state",
        "to",
        "diff",
        "comment",
        "rationale",
        "reason",
        "question",
        "vote",
        "error",
    ];
    let details = detail_fields.iter().filter_map(|name| {
        let value = params.get(*name)?;
        let text = value.text().filter(|text| !text.contains(' ')).unwrap_or(value.as_str().into());
        Some(format!("{name}={}", truncate_escaped(&text, DETAIL_WIDTH)))
    });
    let details: Vec<_> = refused
        .into_iter()
        .chain(task.map(|id| truncate_escaped(&id, 40)))
        .chain(details)
        .collect();
    let (method, sender) = (
        escape_control_chars(&entry.method()),
        escape_control_chars(&get_text("from").unwrap_or_default()),
    );
    format!("{:>5}  {}  {method:<18} {sender:<26} {}", entry.seq, entry.arrived, details.join("  "))
        .trim_end()
        .into()
}
