//! Finds the entries whose `arrived` precedes that of the entry before them.

use chap_core::{Entry, Timestamp};

const MAX_LISTED_ENTRIES: usize = 10;

#[derive(Default)]
pub(super) struct ClockCheck {
    previous_arrived: Option<Timestamp>,
    regression_count: usize,
    descriptions: Vec<String>,
}

impl ClockCheck {
    pub fn push(&mut self, entry: &Entry) {
        let Entry { seq, arrived, .. } = entry;
        let Some(previous) =
            self.previous_arrived.replace(*arrived).filter(|previous| previous > arrived)
        else {
            return;
        };
        self.regression_count += 1;
        if self.regression_count <= MAX_LISTED_ENTRIES {
            self.descriptions.push(format!(
                "The time `arrived` goes backwards at entry {seq}, from {previous} to {arrived}: a clock was set back, or writers' clocks differ."
            ));
        }
    }

    pub fn describe_regressions(&self) -> impl Iterator<Item = String> {
        let unlisted_count = self.regression_count - self.descriptions.len();
        let summary = (unlisted_count > 0).then(|| {
            format!("The time `arrived` goes backwards at {unlisted_count} more entries.")
        });
        self.descriptions.iter().cloned().chain(summary)
    }
}

#[cfg(test)]
mod tests {
    use chap_core::{Entry, Json, Timestamp};

    use super::ClockCheck;

    fn describe_times(times: impl IntoIterator<Item = i64>) -> Vec<String> {
        let mut check = ClockCheck::default();
        for (seq, time) in (0..).zip(times) {
            let (arrived, call) = (Timestamp(time), Json::NULL);
            check.push(&Entry {
                seq,
                arrived,
                call,
                refused: None,
                prev_hash: None,
                assigned: None,
            });
        }
        check.describe_regressions().collect()
    }

    #[test]
    fn each_regression_is_reported_once_up_to_a_limit() {
        let [description] = &describe_times([5, 5, 9, 2, 3])[..] else {
            panic!("expected one description")
        };
        assert!(description.contains("at entry 3,"), "{description}");
        assert!(describe_times((0..14).rev()).pop().unwrap().contains("3 more entries"));
    }
}
