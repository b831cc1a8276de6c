//! `chap demo`: the console and a simulated agent on a temporary store. Actions are only printed.

use std::io::Write;
use std::net::SocketAddr;

use chap_core::json::Limits;
use chap_core::rules::{ReviewOutcome, ReviewStatus};
use chap_core::{Json, Options, RpcError, Text};
use chap_runtime::admin::tokens;
use chap_runtime::admin::tokens::TokenRequest;
use chap_runtime::{
    ClaimResult, Gate, GateError, GateOptions, LocalClient, ReviewOptions, wait_blocking,
};
use chap_server::{Server, Settings};
use chap_store::IfMissing;
use serde::Deserialize;

use crate::support::error::CliResult;
use crate::support::escape::{escape_control_chars, format_json};

const WORKSPACE: Text = Text::const_new("wsp_demo");
const AGENT: Text = Text::const_new("agent:assistant");
const REVIEWER: Text = Text::const_new("human:you@example.org");

#[derive(Deserialize)]
struct DemoRequest {
    kind: Text,
    expires_in: Option<f64>,
    artefact: Json,
    /// Merged into `artefact` when a revision is requested.
    revision: Json,
}

#[derive(clap::Args)]
pub struct Demo {
    /// The listen address; by default, a free port on loopback
    #[arg(long, default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// Print the console's URL without opening a browser
    #[arg(long)]
    no_browser: bool,
}

impl Demo {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let temp_directory = tempfile::Builder::new().prefix("chap-demo-").tempdir()?;
        let db = temp_directory.path().join("demo.db").display().to_string();
        let local =
            LocalClient::new(chap_store::open_store(&db, IfMissing::Create)?, Options::default());
        let issue_token = |uri, role: Option<&str>, link| {
            tokens::issue_token_as_operator(
                &local,
                &WORKSPACE,
                &TokenRequest {
                    uri,
                    role: role.map(Text::from),
                    link: Some(link),
                    ..TokenRequest::default()
                },
            )
        };
        let (reviewer_link, _) =
            (issue_token(REVIEWER, Some("admin"), true)?, issue_token(AGENT, None, false)?);
        let gate = Gate::open(
            local.clone(),
            GateOptions { workspace: WORKSPACE, agent: AGENT, reviewers: None, signing_key: None },
        )?;
        let server = Server::bind(local.clone(), self.listen, None, Settings::default())?;
        let link = tokens::build_sign_in_link(server.url(), &reviewer_link.secret);

        for request in Json::parse(include_str!("demo.json"), Limits::NONE)?
            .deserialize::<Vec<DemoRequest>>()?
        {
            let task_id = gate.request(
                &request.artefact,
                &ReviewOptions {
                    expires_in: request.expires_in,
                    ..ReviewOptions::from_kind(request.kind.clone())
                },
            )?;
            let gate = gate.clone();
            std::thread::spawn(move || {
                if let Err(error) = run_agent(&gate, &request, &task_id) {
                    println!("[{}] {}", request.kind, escape_control_chars(&error.to_string()));
                }
            });
        }
        let result = server.run(|| {
            writeln!(out, "An agent has drafted a payment, an email and a code change, and waits for you:\n\n  {link}\n")?;
            writeln!(out, "What it runs appears here. To read the log: chap log --db {db}\nCtrl-C ends the demo and removes its store.\n")?;
            if !self.no_browser && open::that_detached(&link).is_err() {
                writeln!(out, "No browser could be opened; use the link above.\n")?;
            }
            out.flush()
        });
        Ok(result?)
    }
}

/// Waits for the decision, revises on request, and runs only the approved artefact.
fn run_agent(gate: &Gate, request: &DemoRequest, task_id: &str) -> Result<(), GateError> {
    let kind = &request.kind;
    loop {
        let reply =
            wait_blocking(&*gate.session().client, &gate.build_wait_call(task_id, None)?, || {
                Ok::<_, RpcError>(())
            })?;
        let ReviewStatus { outcome, reason, edited, .. } =
            reply.outcome?.deserialize().map_err(RpcError::from)?;
        if outcome == ReviewOutcome::Revise {
            println!(
                "[{kind}] Asked to revise ({}). A new draft is in your inbox.",
                escape_control_chars(&reason.unwrap_or_default())
            );
            gate.revise(
                task_id,
                &request.artefact.merge(&request.revision).map_err(RpcError::from)?,
            )?;
            continue;
        }
        if let ClaimResult::Claimed(claim_token) = gate.claim(task_id)? {
            println!(
                "[{kind}] Ran once, {}:\n{}\n",
                if edited { "with your edit" } else { "as proposed" },
                format_json(&claim_token.artefact)
            );
            gate.record_success(&claim_token, Ok(Json::string("printed by the demo")))?;
        }
        return Ok(());
    }
}
