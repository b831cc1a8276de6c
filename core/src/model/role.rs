//! The roles that have a meaning. Any other role is a label.

use super::member::Member;
use crate::primitives::Text;

/// Lowercases `admin` and `auditor`, and returns any other `role` unchanged.
///
/// It applies to parameters only: under rules version 1 anyone could store the role `Admin`.
pub fn normalise_role(role: Text) -> Text {
    [Member::ADMIN, Member::AUDITOR]
        .into_iter()
        .find(|name| role.eq_ignore_ascii_case(name))
        .map_or(role, Text::const_new)
}

impl Member {
    /// False for an agent or a service that is neither an admin nor an auditor.
    pub fn can_read_all_tasks(&self) -> bool {
        self.is_person() || self.is_admin() || self.is_auditor()
    }
}
