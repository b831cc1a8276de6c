use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{
    Context, Handler, HandlerResult, Recipients, filter_non_empty, reject_call, reject_param,
};
use crate::json::{Json, JsonMap};
use crate::model::{
    Ballot, Comment, Deliberation, DeliberationState, Vote, fold_address, is_scope, push_bounded,
};
use crate::primitives::{Deadline, Text};
use crate::protocol::ErrorCode;
use crate::rules::{check_addressed_groups, expand_addressee, reject_if_sender_paused};

/// Keeps every tally within the safe-integer range.
const MAX_WEIGHT: f64 = 1e12;

#[derive(Clone, Copy)]
enum VotingRule {
    AnyOne,
    All,
    /// A majority, with at least this many votes cast.
    Quorum(i64),
    Weighted {
        threshold: f64,
        with_veto: bool,
    },
}

impl VotingRule {
    fn parse(text: &str) -> HandlerResult<Self> {
        let weighted = |number: &str, with_veto| {
            let threshold = number.parse().ok().filter(|threshold: &f64| threshold.is_finite())?;
            Some(Self::Weighted { threshold, with_veto })
        };
        let rule = match text.split_once(':') {
            None if text == "any_one_approves" => Some(Self::AnyOne),
            None if text == "all_approve" => Some(Self::All),
            Some(("quorum", size)) => size.parse().ok().map(Self::Quorum),
            Some(("weighted_vote", threshold)) => weighted(threshold, false),
            Some(("weighted_vote_with_veto", threshold)) => weighted(threshold, true),
            _ => None,
        };
        rule.map_or_else(
            || reject_call(ErrorCode::DELIB_UNKNOWN_RULE, format!("Unknown rule: {text}")),
            Ok,
        )
    }
}

/// Opens a vote among named participants. A group stands for its current members.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DeliberateOpen {
    to: Option<Recipients>,
    /// Alias of `to`.
    participants: Option<Recipients>,
    /// A review rule, `weighted_vote:<threshold>` or `weighted_vote_with_veto:<threshold>`.
    rule: Text,
    question: Option<Text>,
    task_id: Option<Text>,
    /// Each participant's weight. Defaults to 1.
    weights: Option<JsonMap<f64>>,
    /// Whether each participant has a veto, which rejects the question under every rule.
    veto: Option<JsonMap<bool>>,
    deadline: Option<Deadline>,
    deliberation_id: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct DeliberationOpened {
    deliberation_id: Text,
    state: DeliberationState,
}

impl Handler for DeliberateOpen {
    type Response = DeliberationOpened;

    fn run(mut self, context: &mut Context) -> HandlerResult<DeliberationOpened> {
        let Some(Recipients(mut participants)) = self.to.or(self.participants) else {
            return reject_param("to", "Missing field");
        };
        VotingRule::parse(&self.rule)?;
        if self.weights.iter().flatten().any(|(_, weight)| weight.abs() > MAX_WEIGHT) {
            return reject_param(
                "weights",
                format_args!("each weight must be at most {MAX_WEIGHT}"),
            );
        }
        if context.rules_version().expands_addressed_groups() {
            participants = expand_participants(context, &participants)?;
            self.weights =
                self.weights.map(|weights| expand_keys(context, "weights", weights)).transpose()?;
            self.veto = self.veto.map(|veto| expand_keys(context, "veto", veto)).transpose()?;
        }
        if context.rules_version().counts_every_veto() {
            check_veto_holders(&participants, self.veto.as_ref())?;
        }
        let id =
            context.resolve_id::<Deliberation>("deliberation_id", "dlb", self.deliberation_id)?;
        context.buffer.put(Deliberation {
            id: id.clone(),
            seq: context.seq(),
            task_id: self.task_id,
            opener: context.sender_uri().clone(),
            participants,
            rule: self.rule,
            question: self.question,
            weights: self.weights,
            veto: self.veto,
            deadline: self.deadline,
            state: DeliberationState::Open,
            comments: Vec::new(),
            votes: Vec::new(),
            outcome: None,
            opened_at: context.now(),
        });
        Ok(DeliberationOpened { deliberation_id: id, state: DeliberationState::Open })
    }
}

/// Replaces each group with its members, and lists each person once.
fn expand_participants(context: &Context, addressees: &[Text]) -> HandlerResult<Vec<Text>> {
    check_addressed_groups(context, "to", addressees)?;
    let (mut participants, mut folded_uris) = (Vec::new(), HashSet::new());
    for addressee in addressees {
        let uris = expand_addressee(context, addressee)?;
        if uris.is_empty() {
            return reject_param("to", format_args!("{addressee} has no member in this workspace"));
        }
        participants.extend(
            uris.into_iter().filter(|uri| folded_uris.insert(Text::from(fold_address(uri)))),
        );
    }
    Ok(participants)
}

/// Replaces each group key with its members. A member's own key takes precedence.
fn expand_keys<T: Copy>(
    context: &Context,
    path: &str,
    values: JsonMap<T>,
) -> HandlerResult<JsonMap<T>> {
    let mut expanded = JsonMap::default();
    for (key, value) in values {
        check_addressed_groups(context, path, std::slice::from_ref(&key))?;
        for uri in expand_addressee(context, &key)? {
            if context.is_same_participant(&uri, &key) || !expanded.contains_key(&uri) {
                expanded.insert(uri, value);
            }
        }
    }
    Ok(expanded)
}

/// A veto holder who cannot vote could never use the veto.
fn check_veto_holders(participants: &[Text], veto: Option<&JsonMap<bool>>) -> HandlerResult<()> {
    let voters: HashSet<_> =
        participants.iter().filter(|uri| !is_scope(uri)).map(|uri| fold_address(uri)).collect();
    match veto
        .into_iter()
        .flatten()
        .find(|(uri, has_veto)| **has_veto && !voters.contains(&fold_address(uri)))
    {
        Some((uri, _)) => reject_param(
            "veto",
            format_args!("{uri} has a veto, but is not a participant who can vote"),
        ),
        None => Ok(()),
    }
}

/// Returns the value for `voter`, whose key may be in another case if it predates their joining.
fn find_voter_value<T: Copy>(
    context: &Context,
    values: Option<&JsonMap<T>>,
    voter: &Text,
) -> Option<T> {
    let values = values?;
    let find_other_case = || values.iter().find(|(uri, _)| context.is_same_participant(uri, voter));
    values.get(voter).or_else(|| Some(find_other_case()?.1)).copied()
}

fn load_deliberation(context: &Context, id: &str) -> HandlerResult<Deliberation> {
    context.load_required("deliberation_id", "deliberation", id)
}

fn load_open_deliberation(context: &Context, id: &str) -> HandlerResult<Deliberation> {
    let deliberation = load_deliberation(context, id)?;
    if deliberation.state != DeliberationState::Open {
        return reject_call(ErrorCode::DELIB_CLOSED_OR_LAPSED, "Deliberation not open");
    }
    Ok(deliberation)
}

/// Adds a comment to an open deliberation.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AddComment {
    deliberation_id: Text,
    comment: Option<Text>,
    /// Alias of `comment`.
    text: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct CommentAdded {
    accepted: bool,
}

impl Handler for AddComment {
    type Response = CommentAdded;

    fn run(self, context: &mut Context) -> HandlerResult<CommentAdded> {
        let mut deliberation = load_open_deliberation(context, &self.deliberation_id)?;
        let text = filter_non_empty(self.comment).or(self.text).unwrap_or_default();
        push_bounded(
            &mut deliberation.comments,
            Comment { ts: context.now(), from: context.sender_uri().clone(), text },
        );
        context.buffer.put(deliberation);
        Ok(CommentAdded { accepted: true })
    }
}

/// Casts the sender's vote. Each participant votes once.
#[derive(Deserialize, JsonSchema)]
pub(super) struct CastVote {
    deliberation_id: Text,
    vote: Vote,
    /// Only recorded. The tally uses the `weights` of `deliberate.open`.
    weight: Option<Json>,
    comment: Option<Text>,
    veto_invoked: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct VoteCast {
    recorded: bool,
}

impl Handler for CastVote {
    type Response = VoteCast;

    fn run(self, context: &mut Context) -> HandlerResult<VoteCast> {
        let (mut deliberation, voter) =
            (load_open_deliberation(context, &self.deliberation_id)?, context.sender_uri().clone());
        if !deliberation.participants.iter().any(|uri| context.is_same_participant(uri, &voter)) {
            return reject_call(
                ErrorCode::DELIB_VOTER_NOT_IN_LIST,
                format!("Voter {voter} not in participant list"),
            );
        }
        if deliberation
            .votes
            .iter()
            .any(|ballot| context.is_same_participant(&ballot.voter, &voter))
        {
            return reject_call(
                ErrorCode::DELIB_ALREADY_VOTED,
                format!("Voter {voter} has already voted"),
            );
        }
        reject_if_sender_paused(context)?;
        let veto_invoked = self.veto_invoked == Some(true);
        let Self { vote, weight, comment, .. } = self;
        deliberation.votes.push(Ballot {
            ts: context.now(),
            voter,
            vote,
            weight,
            comment,
            veto_invoked,
        });
        context.buffer.put(deliberation);
        Ok(VoteCast { recorded: true })
    }
}

/// Closes a deliberation and tallies its votes. Repeating the call returns the same outcome.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DeliberateClose {
    deliberation_id: Text,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub(super) struct VoteOutcome {
    /// `approved` or `rejected`.
    outcome: Text,
    reason: Option<Text>,
    rule: Text,
    tally: Tally,
    vetoes: Vec<Text>,
}

#[derive(Serialize, Deserialize, JsonSchema, Default)]
struct Tally {
    yea: f64,
    nay: f64,
}

impl Handler for DeliberateClose {
    type Response = VoteOutcome;

    fn run(self, context: &mut Context) -> HandlerResult<VoteOutcome> {
        let mut deliberation = load_deliberation(context, &self.deliberation_id)?;
        // A vote that closed before the upgrade keeps its outcome.
        let stored_outcome =
            deliberation.outcome.as_ref().filter(|_| context.rules_version().counts_every_veto());
        let outcome = match stored_outcome.and_then(|outcome| outcome.deserialize().ok()) {
            Some(outcome) => outcome,
            None => tally_votes(context, &deliberation)?,
        };
        (deliberation.state, deliberation.outcome) =
            (DeliberationState::Closed, Some(Json::from_value(&outcome)?));
        context.buffer.put(deliberation);
        Ok(outcome)
    }
}

fn tally_votes(context: &Context, deliberation: &Deliberation) -> HandlerResult<VoteOutcome> {
    let (rule, Deliberation { votes, weights, veto, .. }) =
        (VotingRule::parse(&deliberation.rule)?, deliberation);
    let weights = weights.as_ref().filter(|_| matches!(rule, VotingRule::Weighted { .. }));
    let weight = |ballot: &Ballot| find_voter_value(context, weights, &ballot.voter).unwrap_or(1.0);
    let sum = |vote| votes.iter().filter(|ballot| ballot.vote == vote).map(weight).sum::<f64>();
    let mut tally = Tally { yea: sum(Vote::Yea), nay: sum(Vote::Nay) };

    let counts_every_veto = context.rules_version().counts_every_veto();
    let reports_vetoes = counts_every_veto
        || !matches!(rule, VotingRule::Quorum(_) | VotingRule::Weighted { with_veto: false, .. });
    let has_veto =
        |ballot: &&Ballot| find_voter_value(context, veto.as_ref(), &ballot.voter) == Some(true);
    let vetoing =
        votes.iter().filter(|ballot| reports_vetoes && ballot.veto_invoked).filter(has_veto);
    let vetoes: Vec<_> = vetoing.map(|ballot| ballot.voter.clone()).collect();

    let mut reason = None;
    let is_approved = match rule {
        VotingRule::AnyOne => tally.yea >= 1.0,
        VotingRule::All => tally.yea == deliberation.participants.len() as f64,
        VotingRule::Quorum(size) if tally.yea + tally.nay < size as f64 => {
            reason = Some("quorum not met".into());
            false
        }
        VotingRule::Quorum(_) => tally.yea > tally.nay,
        VotingRule::Weighted { .. } if !vetoes.is_empty() => {
            tally = Tally::default();
            false
        }
        VotingRule::Weighted { threshold, .. } => tally.yea >= threshold,
    };
    let is_vetoed = counts_every_veto && !vetoes.is_empty();
    let outcome = if is_approved && !is_vetoed { "approved" } else { "rejected" }.into();
    Ok(VoteOutcome { outcome, reason, rule: deliberation.rule.clone(), tally, vetoes })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::{ANA, BEN, CY, PAYER, TestWorkspace};

    fn close_vote(workspace: &TestWorkspace) -> Value {
        workspace.call(PAYER, "deliberate.close", json!({"deliberation_id": "d"}))
    }

    fn run_vetoed_vote(workspace: &TestWorkspace, rule: &str) -> Value {
        let params =
            json!({"deliberation_id": "d", "to": [ANA, BEN, CY], "rule": rule, "veto": {CY: true}});
        workspace.call(PAYER, "deliberate.open", params);
        for voter in [ANA, BEN, CY] {
            let params =
                json!({"deliberation_id": "d", "vote": "yea", "veto_invoked": voter == CY});
            workspace.call(voter, "deliberate.vote", params);
        }
        close_vote(workspace)
    }

    #[test]
    fn veto_rejects_under_every_rule() {
        for rule in [
            "any_one_approves",
            "all_approve",
            "quorum:2",
            "weighted_vote:1",
            "weighted_vote_with_veto:1",
        ] {
            let result = run_vetoed_vote(&TestWorkspace::new(), rule);
            assert_eq!((&result["outcome"], &result["vetoes"]), (&json!("rejected"), &json!([CY])));
        }
    }

    #[test]
    fn veto_of_non_participant_is_refused() {
        let params = json!({"to": [ANA], "rule": "all_approve", "veto": {CY: true}});
        let error = TestWorkspace::new().try_call(PAYER, "deliberate.open", params).unwrap_err();
        assert!(error.message.starts_with("veto: human:cy"), "{error}");
    }

    #[test]
    fn vote_closed_before_upgrade_keeps_its_outcome() {
        let mut workspace = TestWorkspace::under_first_rules();
        let result = run_vetoed_vote(&workspace, "quorum:2");
        assert_eq!(result["outcome"], "approved");
        workspace.restart();
        assert_eq!(close_vote(&workspace), result);
    }
}
