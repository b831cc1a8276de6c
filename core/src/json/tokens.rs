//! A streaming tokeniser of canonical text, for bindings that build native values.

use std::borrow::Cow;

use super::scan;
use super::value::Json;

#[derive(Debug, PartialEq)]
pub enum Token<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Fraction(f64),
    /// A string, or an object's key.
    Text(Cow<'a, str>),
    BeginArray,
    BeginObject,
    End,
}

pub struct Tokens<'a> {
    text: &'a str,
    offset: usize,
}

impl Json {
    /// The iterator ends early if the text is corrupt.
    pub fn tokens(&self) -> Tokens<'_> {
        Tokens { text: self.as_str(), offset: 0 }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Token<'a>> {
        let (bytes, start) = (self.text.as_bytes(), self.offset);
        let (token, end) = match bytes.get(start)? {
            b'[' => (Token::BeginArray, start + 1),
            b'{' => (Token::BeginObject, start + 1),
            b']' | b'}' => (Token::End, start + 1),
            first => {
                let end = scan::find_value_end(bytes, start);
                let text = self.text.get(start..end)?;
                let token = match first {
                    b'"' => Token::Text(scan::unquote(text)?),
                    b'n' => Token::Null,
                    b't' | b'f' => Token::Boolean(*first == b't'),
                    _ => text
                        .parse()
                        .map(Token::Integer)
                        .or_else(|_| text.parse().map(Token::Fraction))
                        .ok()?,
                };
                (token, end)
            }
        };
        self.offset = end + usize::from(matches!(bytes.get(end), Some(b',' | b':')));
        Some(token)
    }
}
