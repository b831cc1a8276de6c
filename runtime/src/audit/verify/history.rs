//! Describes a bundle's entries, and checks their digests and signatures.

use chap_core::json::{Limits, apply_patch};
use chap_core::{Entry, Json, Text, crypto};
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct BundleHistory {
    pub lines: Vec<String>,
    /// The artefact under review, by task.
    artefacts: BTreeMap<Text, Json>,
    pub tasks: Vec<Text>,
    /// The artefact of the one claim that a task and its successors share.
    claimed: Option<Json>,
    /// Public keys that members submitted.
    keys: Vec<(Text, Json)>,
}

impl BundleHistory {
    pub fn apply_entry(&mut self, entry: &Entry) -> Result<(), String> {
        let (params, method) = (entry.params(), entry.method());
        let [from, task] =
            ["from", "task_id"].map(|name| params.get_text(name).unwrap_or_default());
        if entry.refused.is_some() {
            return Ok(());
        }
        let signature = self.describe_signature(entry, &from)?;
        self.keys
            .extend(crypto::extract_public_keys(entry).into_iter().map(|key| (from.clone(), key)));
        let created_task_id = ["task_id", "new_task_id"]
            .iter()
            .find_map(|name| entry.get_assigned(name)?.deserialize::<Text>().ok());
        self.tasks.extend(created_task_id.iter().chain([&task]).cloned());
        let is_settlement = matches!(method.as_str(), "task.settle" | "task.resolve");
        let reviewed = self
            .claimed
            .clone()
            .filter(|_| is_settlement)
            .or_else(|| self.artefacts.get(&task).cloned());
        let digest_field = params
            .get("approved_artefact_digest")
            .or_else(|| entry.get_assigned("artefact_digest"));
        let digest = digest_field
            .and_then(|field| field.deserialize().ok())
            .or(reviewed.as_ref().map(Json::digest));
        if reviewed.as_ref().is_some_and(|reviewed| Some(reviewed.digest()) != digest) {
            return Err("the entry names another artefact than the entries before it lead to; one is missing".into());
        }
        let artefact_label = digest
            .map_or("an artefact that is not in this bundle".into(), |digest| digest.to_string());
        let action = match method.as_str() {
            "task.create" => format!(
                "created {}, of the kind {}",
                created_task_id.unwrap_or_default(),
                params.get("kind").unwrap_or_default()
            ),
            "task.complete" | "review.request" => {
                let artefact = params
                    .get(if method == "task.complete" { "output" } else { "artefact" })
                    .unwrap_or_default();
                format!("submitted {}", self.record_artefact(&task, artefact))
            }
            "escalate.raise" | "control.supersede" => {
                let old = params.get_text("original_task_id").unwrap_or(task);
                let new = created_task_id.unwrap_or_default();
                self.artefacts.extend(
                    self.artefacts.get(&old).cloned().map(|artefact| (new.clone(), artefact)),
                );
                format!("replaced {old} by {new}")
            }
            "decide.override" => {
                let patch = params.get("diff").unwrap_or_default();
                let edited = reviewed
                    .map(|base| apply_patch(&base, &patch, Limits::NONE.bytes))
                    .transpose()
                    .map_err(|error| error.to_string())?;
                format!(
                    "edited {artefact_label}, and approved {}",
                    edited
                        .map_or("the result".into(), |edited| self.record_artefact(&task, edited))
                )
            }
            "decide.approve" => format!("approved {artefact_label}"),
            "decide.reject" => format!("rejected {artefact_label}"),
            "abstain.declare" => format!("abstained on {artefact_label}"),
            "decide.revoke" => format!("revoked the approval of {artefact_label}"),
            "task.withdraw" => "withdrew the request".into(),
            "task.claim" => {
                self.claimed = reviewed;
                format!("claimed {artefact_label}, to run it")
            }
            "task.settle" if params.get("error").is_some_and(|error| !error.is_null()) => {
                format!("reported that running {artefact_label} failed")
            }
            "task.settle" => format!("reported that {artefact_label} ran"),
            "task.resolve" => format!(
                "resolved the run of {artefact_label}, with succeeded {}",
                params.get("succeeded").unwrap_or_default()
            ),
            _ => return Ok(()),
        };
        self.lines
            .push(format!("At {} (seq {}), {from} {action}{signature}.", entry.arrived, entry.seq));
        Ok(())
    }

    /// Records `artefact` as under review for `task`, and returns its description.
    fn record_artefact(&mut self, task: &Text, artefact: Json) -> String {
        let preview: String = artefact.as_str().chars().take(200).collect();
        let description = format!(
            "{preview}{} ({})",
            if preview.len() < artefact.as_str().len() { "…" } else { "" },
            artefact.digest()
        );
        self.artefacts.insert(task.clone(), artefact);
        description
    }

    fn describe_signature(&self, entry: &Entry, from: &Text) -> Result<String, String> {
        let Some(kid) =
            entry.call.get_text("sig").and_then(|tag| crypto::parse_kid(&tag).map(Text::from))
        else {
            return Ok(String::new());
        };
        // A join may submit a key that is never registered, so a kid may match several keys.
        let candidates = self
            .keys
            .iter()
            .filter(|(owner, key)| owner == from && key.get_text("kid").as_ref() == Some(&kid));
        let results = candidates.map(|(_, key)| {
            crypto::verify_envelope(&entry.call, key)
                .map(|()| crypto::compute_thumbprint(key).unwrap_or_default())
        });
        match results.min_by_key(Result::is_err).transpose()? {
            None => Ok(", signed with a key that is not in this bundle".into()),
            Some(thumbprint) => {
                Ok(format!(", signed with their key {kid} (thumbprint {thumbprint})"))
            }
        }
    }
}
