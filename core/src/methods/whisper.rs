use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{
    AgentScope, Context, Handler, HandlerResult, Recipients, filter_non_empty, reject_call,
    reject_param,
};
use crate::json::Json;
use crate::model::{Whisper, WhisperState};
use crate::primitives::Text;
use crate::protocol::ErrorCode;
use crate::rules::{addresses_sender, check_addressed_groups, resolve_member_uris};

/// Asks a question about a task. If it is not answered by the deadline, the default applies.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WhisperAsk {
    to: Recipients,
    task_id: Text,
    question: Text,
    deadline_ms: i64,
    default_if_lapsed: Json,
    /// Objects with an `id` and a `label`. If there are any, the answer must be one of them.
    options: Option<Vec<Json>>,
    urgency: Option<Text>,
    whisper_id: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Asked")]
pub(super) struct AskResponse {
    whisper_id: Text,
    deadline_ms: i64,
}

impl Handler for WhisperAsk {
    type Response = AskResponse;

    fn run(self, context: &mut Context) -> HandlerResult<AskResponse> {
        context.load_task(&self.task_id)?;
        let names_defined_group = check_addressed_groups(context, "to", &self.to.0)?;
        let askee = resolve_member_uris(context, self.to.0)?;
        let id = context.resolve_id::<Whisper>("whisper_id", "art", self.whisper_id)?;
        context.buffer.put(Whisper {
            id: id.clone(),
            seq: context.seq(),
            task_id: self.task_id,
            asker: context.sender_uri().clone(),
            askee,
            names_defined_group,
            question: self.question,
            options: self.options,
            asked_at: context.now(),
            deadline_ms: self.deadline_ms,
            default_if_lapsed: self.default_if_lapsed,
            urgency: filter_non_empty(self.urgency).unwrap_or(Text::const_new("low")),
            state: WhisperState::Pending,
            answered_at: None,
            answered_by: None,
            answer_option: None,
            answer_text: None,
            comment: None,
            default_applied: None,
        });
        Ok(AskResponse { whisper_id: id, deadline_ms: self.deadline_ms })
    }
}

/// Answers a whisper that is addressed to the sender.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WhisperAnswer {
    whisper_id: Text,
    /// The `id` of one of the question's options.
    answer_option: Option<Json>,
    answer: Option<Json>,
    /// Alias of `answer`.
    answer_text: Option<Json>,
    comment: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Answered")]
pub(super) struct AnswerResponse {
    answered: bool,
    whisper_id: Text,
    task_id: Text,
}

impl Handler for WhisperAnswer {
    type Response = AnswerResponse;

    fn run(self, context: &mut Context) -> HandlerResult<AnswerResponse> {
        let mut whisper: Whisper =
            context.load_required("whisper_id", "whisper id", &self.whisper_id)?;
        if !whisper
            .askee
            .iter()
            .any(|uri| addresses_sender(context, uri, whisper.names_defined_group))
        {
            return reject_call(
                ErrorCode::NOT_AUTHORISED,
                format!("Whisper was not addressed to {}", context.sender_uri()),
            );
        }
        match whisper.state {
            WhisperState::Answered => {
                return reject_call(
                    ErrorCode::WHISPER_ALREADY_ANSWERED,
                    "Whisper already answered",
                );
            }
            WhisperState::Lapsed => {
                return reject_call(ErrorCode::WHISPER_LAPSED, "Whisper already lapsed");
            }
            WhisperState::Pending => {}
        }
        let text = [self.answer, self.answer_text]
            .into_iter()
            .flatten()
            .find(|text| text.as_str() != r#""""#);
        match (whisper.options.as_deref().unwrap_or_default(), &self.answer_option) {
            ([], None) if text.is_none() => {
                return reject_param("answer", "answer or answer_option required");
            }
            ([], _) => {}
            (_, None) => {
                return reject_param("answer_option", "is required when options are defined");
            }
            (options, Some(chosen)) => {
                let is_scalar = !chosen.is_object() && !chosen.is_array();
                if !is_scalar
                    || !options.iter().any(|option| option.get("id").as_ref() == Some(chosen))
                {
                    return reject_call(
                        ErrorCode::WHISPER_OPTION_NOT_IN_SET,
                        format!("Answer option {chosen} not in option set"),
                    );
                }
            }
        }
        whisper.state = WhisperState::Answered;
        (whisper.answered_at, whisper.answered_by) =
            (Some(context.now()), Some(context.sender_uri().clone()));
        (whisper.answer_option, whisper.answer_text, whisper.comment) =
            (self.answer_option, text, self.comment);
        let task_id = whisper.task_id.clone();
        context.index_under_task_only(&task_id);
        context.buffer.put(whisper);
        Ok(AnswerResponse { answered: true, whisper_id: self.whisper_id, task_id })
    }
}

/// Indexes a refused `whisper.answer` under its whisper's task, like an accepted one.
pub(crate) fn index_refusal_under_task(context: &mut Context) -> HandlerResult<()> {
    if let ("whisper.answer", Ok(WhisperDescribe { whisper_id })) =
        (context.call.method.name, context.call.params())
        && let Some(whisper) = context.view().get::<Whisper>(&whisper_id)?
    {
        context.index_under_task_only(&whisper.task_id);
    }
    Ok(())
}

/// Describes a whisper, with its answer if it has one.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WhisperDescribe {
    whisper_id: Text,
}

impl Handler for WhisperDescribe {
    type Response = Whisper;

    fn run(self, context: &mut Context) -> HandlerResult<Whisper> {
        let whisper = context.load_required("whisper_id", "whisper id", &self.whisper_id)?;
        match AgentScope::from_context(context) {
            Some(scope) if !scope.can_read_whisper(&whisper)? => {
                reject_param("whisper_id", "Unknown whisper id")
            }
            _ => Ok(whisper),
        }
    }
}
