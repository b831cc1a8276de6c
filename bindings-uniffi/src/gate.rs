use std::sync::Arc;

use chap_core::crypto::SigningKey;
use chap_core::{Json, RpcError, Text};
use chap_runtime::{ClaimResult, GateOptions, ReviewOptions, wait_blocking};

use crate::coordinator::{Coordinator, parse_json};
use crate::error::ChapError;

/// A review's status. It authorises nothing; only a claim does.
#[derive(uniffi::Record)]
pub struct Standing {
    /// `approved`, `rejected`, `revise`, `abstained`, `expired`, `withdrawn` or `pending`.
    pub outcome: String,
    pub reason: Option<String>,
    pub decided_by: Vec<String>,
    pub edited: bool,
}

/// Either a ticket to run the action once, or the stored result of the earlier run.
#[derive(uniffi::Record)]
pub struct Claim {
    pub ticket: Option<Arc<Ticket>>,
    pub earlier_result: Option<String>,
}

#[derive(uniffi::Object)]
pub struct Ticket(chap_runtime::Gate, chap_runtime::ClaimToken);

#[uniffi::export]
impl Ticket {
    /// The approved artefact.
    pub fn artefact(&self) -> String {
        self.1.artefact.to_string()
    }

    pub fn succeeded(&self, result: &str) -> Result<(), ChapError> {
        Ok(self.0.record_success(&self.1, parse_json(result).map_err(|refusal| refusal.message))?)
    }

    pub fn failed(&self, error: &str) -> Result<(), ChapError> {
        Ok(self.0.record_failure(&self.1, error)?)
    }
}

#[derive(uniffi::Object)]
pub struct Gate(chap_runtime::Gate);

#[uniffi::export]
impl Gate {
    /// `signing_key` is a private JWK. On an embedded coordinator, everyone named is joined.
    /// Without `reviewers` the default reviewers decide. An empty list is refused.
    #[uniffi::constructor(default(reviewers = None, signing_key = None))]
    pub fn new(
        coordinator: &Coordinator,
        workspace: &str,
        agent: &str,
        reviewers: Option<Vec<String>>,
        signing_key: Option<String>,
    ) -> Result<Self, ChapError> {
        let signing_key =
            signing_key.map(|jwk| SigningKey::from_jwk(&parse_json(&jwk)?)).transpose()?;
        let reviewers = reviewers.map(|uris| uris.into_iter().map(Text::from).collect());
        let options = GateOptions {
            workspace: workspace.into(),
            agent: agent.into(),
            reviewers,
            signing_key,
        };
        Ok(Self(chap_runtime::Gate::open(coordinator.client.clone(), options)?))
    }

    /// Opens a review, or finds the one that `key` identifies, and returns its task's id.
    /// `schema` is a JSON Schema that an edit must fit.
    #[uniffi::method(default(key = None, expires_in = None, schema = None))]
    pub fn request(
        &self,
        artefact: &str,
        kind: &str,
        key: Option<String>,
        expires_in: Option<f64>,
        schema: Option<String>,
    ) -> Result<String, ChapError> {
        let proposal = ReviewOptions {
            key: key.map(Text::from),
            expires_in,
            schema: schema.as_deref().map(parse_json).transpose()?,
            ..ReviewOptions::from_kind(kind)
        };
        Ok(self.0.request(&parse_json(artefact)?, &proposal)?.into())
    }

    /// Blocks until the review ends. After `timeout` seconds it is `pending`, and stays open.
    pub fn wait_for(&self, task_id: &str, timeout: f64) -> Result<Standing, ChapError> {
        let call = self.0.build_wait_call(task_id, Some(timeout))?;
        let result: Json =
            wait_blocking(&*self.0.session().client, &call, || Ok::<_, RpcError>(()))?.outcome?;
        let chap_core::rules::ReviewStatus { outcome, reason, decided_by, edited, .. } =
            result.deserialize().map_err(RpcError::from)?;
        let decided_by = decided_by.into_iter().map(Into::into).collect();
        Ok(Standing {
            outcome: outcome.to_string(),
            reason: reason.map(Into::into),
            decided_by,
            edited,
        })
    }

    /// Claims the approval, at most once. Settle the claim through the ticket.
    pub fn claim(&self, task_id: &str) -> Result<Claim, ChapError> {
        Ok(match self.0.claim(task_id)? {
            ClaimResult::Claimed(ticket) => Claim {
                ticket: Some(Arc::new(Ticket(self.0.clone(), ticket))),
                earlier_result: None,
            },
            ClaimResult::Finished(result) => {
                Claim { ticket: None, earlier_result: Some(result.to_string()) }
            }
        })
    }

    pub fn revise(&self, task_id: &str, artefact: &str) -> Result<(), ChapError> {
        Ok(self.0.revise(task_id, &parse_json(artefact)?)?)
    }

    #[uniffi::method(default(reason = None))]
    pub fn withdraw(&self, task_id: &str, reason: Option<String>) -> Result<(), ChapError> {
        Ok(self.0.withdraw(task_id, reason.as_deref())?)
    }
}
