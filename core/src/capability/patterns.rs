use regex_automata::meta::Regex;
use regex_automata::util::syntax;

/// Compiles built-in patterns over ASCII bytes. Every hook process compiles them, and building a
/// prefilter would double that time.
pub(super) fn compile_patterns(patterns: &[&str], ignores_case: bool) -> Option<Regex> {
    let config = Regex::config().utf8_empty(false).auto_prefilter(false);
    let syntax = syntax::Config::new().unicode(false).utf8(false).case_insensitive(ignores_case);
    Regex::builder().configure(config).syntax(syntax).build_many(patterns).ok()
}
