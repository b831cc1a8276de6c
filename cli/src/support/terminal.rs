//! JSON output and confirmation prompts.

use std::io::{self, Write};

use chap_core::Json;

use super::error::{CliError, CliResult};
use super::escape::escape_control_chars;

pub fn print_json(out: &mut dyn Write, value: &impl serde::Serialize) -> CliResult {
    Ok(writeln!(out, "{}", escape_control_chars(Json::from_value(value)?.as_str()))?)
}

pub fn prompt_confirmation(out: &mut dyn Write, question: &str) -> CliResult {
    write!(out, "{question} [y/N] ")?;
    out.flush()?;
    let mut input = String::new();
    if io::stdin().read_line(&mut input)? == 0 {
        return Err(CliError::usage(
            "cannot confirm because stdin is closed; pass --digest with the reviewed digest, or --yes",
        ));
    }
    match input.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(CliError::failed("nothing was sent")),
    }
}
