/// A string type that stores short values inline, such as a URI, a name or a kind.
pub type Text = compact_str::CompactString;
