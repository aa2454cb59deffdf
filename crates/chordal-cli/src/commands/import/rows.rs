//! What all formats share: the names that are read, the checks on a row, and the warnings.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use chordal::{MAX_KEY_BYTES, MAX_VALUE_BYTES};

use super::lifetime::{Lifetime, Ttl, parse_expiry, parse_ttl};

/// How many columns or fields are named as not read.
pub const MAX_UNREAD: usize = 20;

/// The names of the columns or fields to read.
pub struct Columns {
    pub key: String,
    pub value: String,
    /// Whether those that tell a lifetime are left out like any other.
    pub ignores_lifetimes: bool,
}

/// What a column or a field is read as.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Key,
    Value,
    Expiry,
    Ttl,
    TtlMs,
}

pub const ROLES: [Role; 5] = [Role::Key, Role::Value, Role::Expiry, Role::Ttl, Role::TtlMs];

pub struct Row<'a> {
    /// Where it starts.
    pub line: u64,
    pub key: &'a [u8],
    pub value: Vec<u8>,
    pub lifetime: Option<Lifetime>,
    /// Whether the file gave it in an array, after other values.
    pub follows_others: bool,
}

pub trait Sink {
    fn row(&mut self, row: Row) -> Result<()>;
    /// The next row may be long in coming.
    fn flush(&mut self) -> Result<()>;
    fn warn(&mut self, text: &str);
}

/// Takes the rows that a format's reader finds.
pub struct Rows<'a> {
    pub columns: Columns,
    /// Where the present row starts.
    pub line: u64,
    pub sink: &'a mut dyn Sink,
    warned: HashSet<&'static str>,
    unread: HashSet<String>,
}

impl Columns {
    /// The spelling that goes before others.
    pub fn name(&self, role: Role) -> &str {
        [&*self.key, &self.value, "expires_at", "ttl", "ttl_ms"][role as usize]
    }

    /// Names match whatever their case, and whatever spaces surround them.
    pub fn is(&self, role: Role, name: &str) -> bool {
        let is_any = |spellings: &[&str]| {
            let letters = || name.trim().chars().take(40).filter(|it| it.is_alphanumeric());
            spellings.iter().any(|it| letters().map(|it| it.to_ascii_lowercase()).eq(it.chars()))
        };
        // In a table of other things, such as DNS records, a TTL is no lifetime of the row.
        let is_of_a_store = || is_named(&self.key, "key") && is_named(&self.value, "value");
        // One that was asked for as the key or the value is just that.
        let is_free = || !self.is(Role::Key, name) && !self.is(Role::Value, name);
        match role {
            Role::Key | Role::Value => is_named(name, self.name(role)),
            // Every line of an export has these two.
            _ if matches!(name, "key" | "value") || self.ignores_lifetimes => false,
            Role::Expiry => {
                is_named(name, "expires_at") || (is_any(&["expiresat", "expireat"]) && is_free())
            }
            Role::Ttl => is_any(&["ttl", "ttls", "ttlsec", "ttlseconds"]) && is_of_a_store(),
            Role::TtlMs => is_any(&["ttlms", "pttl"]) && is_of_a_store(),
        }
    }
}

impl<'a> Rows<'a> {
    pub fn new(columns: Columns, sink: &'a mut dyn Sink) -> Rows<'a> {
        Rows { columns, line: 1, sink, warned: HashSet::new(), unread: HashSet::new() }
    }

    /// `text_of` gives the row's cell for each of the roles that tell a lifetime.
    pub fn add(
        &mut self,
        key: &[u8],
        values: impl IntoIterator<Item = Vec<u8>>,
        text_of: impl Fn(Role) -> Option<String>,
    ) -> Result<()> {
        check_length("key", key, MAX_KEY_BYTES)?;
        let filled = |role| text_of(role).filter(|text| !text.trim().is_empty());
        let ttl = |role, unit| filled(role).map(|text| parse_ttl(text.trim(), unit));
        let lifetime = if let Some(text) = filled(Role::Expiry) {
            Some(Lifetime::Until(parse_expiry(text.trim())?))
        } else {
            let ttl = ttl(Role::TtlMs, Duration::from_millis(1))
                .or_else(|| ttl(Role::Ttl, Duration::from_secs(1)));
            match ttl.transpose()? {
                None | Some(Ttl::Endless) => None,
                Some(Ttl::Left(span)) => {
                    self.warn("its ttl makes the value expire; --permanent would ignore that");
                    Some(Lifetime::For(span))
                }
                Some(Ttl::Zero) => {
                    self.warn("a ttl of 0 is taken to mean that the value never expires");
                    None
                }
                Some(Ttl::Gone) => {
                    self.warn("a ttl of -2 says that the key is gone, so such rows are skipped");
                    return Ok(());
                }
            }
        };
        values.into_iter().enumerate().try_for_each(|(index, value)| {
            check_length("value", &value, MAX_VALUE_BYTES)?;
            self.sink.row(Row { line: self.line, key, value, lifetime, follows_others: index > 0 })
        })
    }

    /// Says it only at the first line to which it applies.
    pub fn warn(&mut self, text: &'static str) {
        if self.warned.insert(text) {
            self.sink.warn(&format!("line {}: {text}", self.line));
        }
    }

    /// Says that a column or a field, which holds something, is left out.
    pub fn leave_out(&mut self, what: &str) {
        if self.unread.contains(what) {
            return;
        }
        if self.unread.len() == MAX_UNREAD {
            self.warn("yet more columns or fields are not read");
        } else {
            self.sink.warn(&format!("line {}: {what} is not read", self.line));
            self.unread.insert(what.into());
        }
    }
}

pub fn is_named(name: &str, wanted: &str) -> bool {
    let folded = |text| str::trim(text).chars().flat_map(char::to_lowercase);
    name == wanted || folded(name).eq(folded(wanted))
}

fn check_length(what: &str, bytes: &[u8], limit: usize) -> Result<()> {
    let length = bytes.len();
    ensure!(length <= limit, "the {what} is {length} bytes, over the limit of {limit}");
    Ok(())
}
