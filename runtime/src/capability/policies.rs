//! Discovers the policy files that apply to a host, and evaluates them together.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use chap_core::Json;
use chap_core::capability::{HostPolicy, PolicyDecision, Risk, check_builtin_rules};

use crate::platform::create_text_reader;

const POLICY_FILE_VARIABLE: &str = "CHP_POLICY_FILE";
const MAX_POLICY_BYTES: u64 = 1 << 20;

/// The directory of the user's evidence store and policy.
pub fn get_chp_directory() -> PathBuf {
    std::env::home_dir().unwrap_or_default().join(".chp")
}

/// The strictest decision applies, so no policy weakens another. An unreadable policy denies every
/// call.
#[derive(Default)]
pub struct PolicySet {
    policies: Vec<Result<HostPolicy, String>>,
    /// Additional paths that no call may access.
    pub protected: Vec<String>,
}

#[derive(Default)]
pub(crate) struct PolicyEvaluation {
    pub enforced: Option<PolicyDecision>,
    /// The decision that an `audit_only` policy would have enforced.
    pub audited: Option<PolicyDecision>,
}

fn read_policy(path: &Path) -> io::Result<HostPolicy> {
    let text = io::read_to_string(
        create_text_reader(std::fs::File::open(path)?).take(MAX_POLICY_BYTES + 1),
    )?;
    if text.len() as u64 > MAX_POLICY_BYTES {
        Err("it is larger than 1 MiB".into())
    } else {
        text.parse()
    }
    .map_err(io::Error::other::<String>)
}

impl PolicySet {
    pub fn from_policy(policy: HostPolicy) -> Self {
        Self { policies: vec![Ok(policy)], protected: Vec::new() }
    }

    pub fn from_file(path: &Path) -> Self {
        Self::from_files([path.to_owned()], vec![path.display().to_string()])
    }

    /// Loads only the file in `CHP_POLICY_FILE` if that is set, and otherwise the user's policy and
    /// those in `directories` and their ancestors.
    pub fn discover(directories: &[PathBuf]) -> Self {
        if let Some(path) = std::env::var_os(POLICY_FILE_VARIABLE).filter(|path| !path.is_empty()) {
            return Self::from_file(path.as_ref());
        }
        let projects = directories
            .iter()
            .flat_map(|directory| directory.ancestors())
            .map(|directory| directory.join(".chp"));
        let paths: std::collections::BTreeSet<_> = projects
            .chain([get_chp_directory()])
            .map(|directory| directory.join("policy.json"))
            .collect();
        let is_absent = |error: io::Error| {
            matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
        };
        Self::from_files(
            paths.into_iter().filter(|path| !path.symlink_metadata().is_err_and(is_absent)),
            Vec::new(),
        )
    }

    fn from_files(paths: impl IntoIterator<Item = PathBuf>, protected: Vec<String>) -> Self {
        let load = |path: PathBuf| {
            read_policy(&path)
                .map_err(|error| format!("The policy {} is unusable: {error}", path.display()))
        };
        Self { policies: paths.into_iter().map(load).collect(), protected }
    }

    /// `is_command` is false if the payload's `command` is not a shell command.
    pub(crate) fn evaluate(
        &self,
        id: &str,
        risk: Risk,
        payload: &Json,
        is_command: bool,
    ) -> PolicyEvaluation {
        let mut evaluation = PolicyEvaluation {
            enforced: is_command.then(|| check_builtin_rules(payload, &self.protected)).flatten(),
            audited: None,
        };
        for policy in &self.policies {
            let (policy_decision, strictest) = match policy {
                Ok(policy) if policy.audit_only => {
                    (policy.evaluate(id, risk, payload), &mut evaluation.audited)
                }
                Ok(policy) => (policy.evaluate(id, risk, payload), &mut evaluation.enforced),
                Err(cause) => {
                    (Some(PolicyDecision::deny("unusable_policy", cause)), &mut evaluation.enforced)
                }
            };
            if policy_decision.as_ref().map(|new| new.decision)
                > strictest.as_ref().map(|old| old.decision)
            {
                *strictest = policy_decision;
            }
        }
        evaluation
    }
}
