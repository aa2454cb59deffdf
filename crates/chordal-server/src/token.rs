//! The tokens that guard the fronts, and what each allows.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use subtle::ConstantTimeEq;

use crate::text::read_small_text;

const MAX_BYTES: usize = 1024;
/// Every request is compared with each.
const MAX_TOKENS: usize = 64;

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rights {
    Metrics,
    Read,
    Full,
}

pub struct Tokens(Vec<(Token, Rights)>);

/// Padded, so that comparing tells nothing of its length either.
#[derive(PartialEq)]
struct Token(Box<[u8; MAX_BYTES + 1]>);

/// A token that a client has shown, with what that allowed then.
#[derive(Clone)]
pub struct Grant {
    token: Vec<u8>,
    pub rights: Rights,
}

impl Rights {
    pub fn name(self) -> &'static str {
        ["metrics-only", "read-only", "full"][self as usize]
    }

    fn named(word: &str) -> Option<Rights> {
        [Rights::Metrics, Rights::Read, Rights::Full]
            .into_iter()
            .find(|it| it.name().eq_ignore_ascii_case(word))
    }
}

impl Tokens {
    pub fn read(path: &Path) -> Result<Tokens> {
        let tokens = read_small_text(path).and_then(|text| Tokens::parse(&text));
        tokens.with_context(|| format!("cannot use the token file {path:?}"))
    }

    fn parse(text: &str) -> Result<Tokens> {
        // A file of one word is a token, whatever that word is.
        if let [token] = Vec::from_iter(text.split_whitespace())[..] {
            if token.starts_with('#') {
                tracing::warn!(
                    "the token file's only word is a token with all rights, though it starts with #"
                );
            }
            return Ok(Tokens(vec![(Token::of(token)?, Rights::Full)]));
        }
        let (mut tokens, text) = (Vec::new(), text.replace("\r\n", "\n"));
        for (index, line) in text.split(['\n', '\r']).enumerate() {
            let entry = parse_line(line).with_context(|| format!("line {}", index + 1))?;
            let is_new = |(new, _): &(Token, _)| tokens.iter().all(|(known, _)| known != new);
            ensure!(
                entry.as_ref().is_none_or(is_new),
                "line {}: that token is on an earlier line too",
                index + 1
            );
            tokens.extend(entry);
            ensure!(tokens.len() <= MAX_TOKENS, "it has over {MAX_TOKENS} tokens");
        }
        ensure!(!tokens.is_empty(), "it is empty");
        Ok(Tokens(tokens))
    }

    /// Such as "2 full, 1 read-only, 0 metrics-only".
    pub fn tally(&self) -> String {
        let count = |rights| self.0.iter().filter(|it| it.1 == rights).count();
        [Rights::Full, Rights::Read, Rights::Metrics]
            .map(|it| format!("{} {}", count(it), it.name()))
            .join(", ")
    }

    pub fn grant(&self, given: &[u8]) -> Option<Grant> {
        let padded = Token::padded(given)?;
        let rights = self.0.iter().filter(|(token, _)| token.0[..].ct_eq(&padded.0[..]).into());
        rights.map(|(_, rights)| *rights).max().map(|rights| Grant { token: given.into(), rights })
    }

    pub fn still_allow(&self, grant: &Grant) -> bool {
        self.grant(&grant.token).is_some_and(|now| now.rights >= grant.rights)
    }
}

impl Token {
    fn of(word: &str) -> Result<Token> {
        ensure!(
            word.bytes().all(|it| it.is_ascii_graphic()),
            "a token is one word of printable ASCII"
        );
        Token::padded(word.as_bytes()).context("a token has at most 1,024 characters")
    }

    fn padded(bytes: &[u8]) -> Option<Token> {
        let mut padded = Box::new([0; MAX_BYTES + 1]);
        padded.get_mut(..=bytes.len())?.copy_from_slice(&[bytes, &[1]].concat());
        Some(Token(padded))
    }
}

/// No error quotes the line, since any word of it may be a token.
fn parse_line(line: &str) -> Result<Option<(Token, Rights)>> {
    let words = Vec::from_iter(line.split_whitespace().take_while(|word| !word.starts_with('#')));
    let rights = Vec::from_iter(words.iter().map(|word| Rights::named(word)));
    let (token, rights) = match (&words[..], &rights[..]) {
        ([], _) => return Ok(None),
        ([token], [None]) if !is_stray(token) => (token, Rights::Full),
        ([token, _], [None, Some(rights)]) | ([_, token], [Some(rights), None]) => (token, *rights),
        _ => bail!("a token is one word, and may be followed by full, read-only or metrics-only"),
    };
    Ok(Some((Token::of(token)?, rights)))
}

/// A title, a rule under one, or rights that are misspelt or follow another separator. It would be a token that allows everything.
fn is_stray(word: &str) -> bool {
    let letters = word.to_ascii_lowercase().replace(|it: char| !it.is_ascii_alphanumeric(), "");
    word.ends_with(':')
        || ["", "read", "metrics"].contains(&&*letters)
        || ["readonly", "metricsonly"].iter().any(|it| letters.contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rights(text: &str, token: &str) -> Option<Rights> {
        Tokens::parse(text).unwrap().grant(token.as_bytes()).map(|it| it.rights)
    }

    #[test]
    fn a_file_of_one_word_means_what_it_always_has() {
        for token in ["sesame", "#hash", "read-only"] {
            assert_eq!(rights(&format!("\n {token}\r\n"), token), Some(Rights::Full));
        }
    }

    #[test]
    fn each_line_has_its_rights_however_it_is_written() {
        let text = "# who may do what\r\na\r\n\r\nb\tREAD-ONLY  # the dashboard\rmetrics-only c\nd full\n#e\n";
        let expected = [
            Some(Rights::Full),
            Some(Rights::Read),
            Some(Rights::Metrics),
            Some(Rights::Full),
            None,
            None,
            None,
        ];
        assert_eq!(["a", "b", "c", "d", "#e", "full", ""].map(|it| rights(text, it)), expected);
    }

    #[test]
    fn a_line_that_might_grant_more_than_was_meant_is_refused_without_being_quoted() {
        for text in [
            "a\nsesame readonly",
            "sesame\nread-only",
            "sesame\nreadonly",
            "sesame\n---",
            "sesame\nDashboard:",
            "sesame\nsesame read-only",
            "a\nsesame,read-only",
        ] {
            let error = format!("{:#}", Tokens::parse(text).err().unwrap());
            assert!(error.starts_with("line 2") && !error.contains("sesame"), "{error}");
        }
    }
}
