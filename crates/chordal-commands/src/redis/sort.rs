//! SORT: the elements of a collection in order, perhaps by other keys, and perhaps replaced by those.

use bytes::Bytes;

use super::collection::Collection;
use super::database::{Args, Database, is, next};
use super::lists::{self, End};
use super::reply::{Answer, Reply, error, integer, optional, syntax_error, wrong_type};
use super::{floats, hashes, sets};
use crate::{Kind, MAX_KEY_BYTES};

/// What sorting an element counts for as work.
const ELEMENT_WORK: usize = 256;

#[derive(Default)]
struct Options<'a> {
    by: Option<&'a [u8]>,
    gets: Vec<&'a [u8]>,
    limit: Option<(i64, i64)>,
    is_descending: bool,
    is_alpha: bool,
    store: Option<&'a [u8]>,
}

pub(super) fn sort(database: &mut Database, args: Args) -> Answer {
    run(database, args[0], Options::parse(&args[1..], true)?)
}

pub(super) fn sort_ro(database: &mut Database, args: Args) -> Answer {
    run(database, args[0], Options::parse(&args[1..], false)?)
}

/// The key after the last STORE. The value of another option may be that word too.
pub(super) fn store_key<W: AsRef<[u8]>>(args: &[W]) -> Option<&W> {
    let (mut words, mut key) = (args.iter().skip(1), None);
    while let Some(word) = words.next().map(AsRef::as_ref) {
        match word {
            _ if is(word, "store") => key = words.next(),
            _ if is(word, "by") || is(word, "get") => _ = words.next(),
            _ if is(word, "limit") => _ = words.nth(1),
            _ => {}
        }
    }
    key
}

impl<'a> Options<'a> {
    fn parse(mut words: Args<'a>, may_store: bool) -> Answer<Options<'a>> {
        let mut options = Options::default();
        while let Ok(word) = next(&mut words) {
            match word {
                _ if is(word, "asc") || is(word, "desc") => {
                    options.is_descending = is(word, "desc")
                }
                _ if is(word, "alpha") => options.is_alpha = true,
                _ if is(word, "limit") && words.len() >= 2 => {
                    options.limit = Some((integer(next(&mut words)?)?, integer(next(&mut words)?)?))
                }
                _ if may_store && is(word, "store") => options.store = Some(next(&mut words)?),
                _ if is(word, "by") => options.by = Some(next(&mut words)?),
                _ if is(word, "get") => options.gets.push(next(&mut words)?),
                _ => return Err(syntax_error()),
            }
        }
        Ok(options)
    }
}

fn run(database: &mut Database, name: &[u8], mut options: Options) -> Answer {
    if options.by.iter().chain(&options.gets).any(|it| it.contains(&b'*')) {
        database.require_one_tag("SORT with a pattern")?;
    }
    let kind = database.get(name).map_or(Kind::List, |it| it.kind);
    let mut elements = elements_of(database, kind, name)?;
    let mut is_sorted = options.by.is_none_or(|it| it.contains(&b'*'));
    // A set has no order of its own to be stored in.
    if !is_sorted && kind == Kind::Set && options.store.is_some() {
        (is_sorted, options.is_alpha, options.by) = (true, true, None);
    }
    if is_sorted {
        elements = sorted(database, elements, &options)?;
    } else if options.is_descending {
        elements.reverse();
    }
    let (offset, count) = options.limit.unwrap_or((0, -1));
    let (mut found, itself) = (Vec::new(), [&b"#"[..]]);
    for element in elements.iter().skip(offset.max(0) as usize).take(count as usize) {
        let gets = if options.gets.is_empty() { &itself[..] } else { &options.gets };
        if database.pager.spend(ELEMENT_WORK * options.gets.len()) {
            found.extend(gets.iter().map(|pattern| look_up(database, pattern, element)));
        }
    }
    let Some(name) = options.store else {
        return Ok(Reply::Array(found.into_iter().map(optional).collect()));
    };
    let mut list = Collection::replace(database, Kind::List, name);
    for element in found {
        lists::add(database, &mut list, End::Right, &element.unwrap_or_default());
    }
    Ok(list.save(database))
}

fn elements_of(database: &mut Database, kind: Kind, name: &[u8]) -> Answer<Vec<Bytes>> {
    let collection = match kind {
        Kind::String | Kind::Hash => return Err(wrong_type()),
        _ => Collection::open(database, kind, name)?,
    };
    let all = 0..collection.len();
    database.pager.spend(ELEMENT_WORK.saturating_mul(all.end as usize));
    Ok(match kind {
        Kind::List => lists::elements(database, &collection, all),
        _ => sets::names(collection.members(database)),
    })
}

fn sorted(database: &mut Database, elements: Vec<Bytes>, options: &Options) -> Answer<Vec<Bytes>> {
    let mut weighed = Vec::with_capacity(elements.len());
    for element in elements {
        let weight = look_up(database, options.by.unwrap_or(b"#"), &element);
        // Numbers that are equal go by their elements' bytes.
        let order = match weight {
            _ if options.is_alpha => (0.0, weight),
            Some(digits) if !digits.is_empty() => {
                let not_a_number = || error("One or more scores can't be converted into double");
                let number = floats::exact(digits.trim_ascii_start()).ok_or_else(not_a_number)?;
                (number + 0.0, Some(element.clone()))
            }
            _ => (0.0, Some(element.clone())),
        };
        weighed.push((order, element));
    }
    weighed.sort_by(|(a, _), (b, _)| {
        let order = a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1));
        if options.is_descending { order.reverse() } else { order }
    });
    Ok(weighed.into_iter().map(|(_, element)| element).collect())
}

/// `#` is the element itself. Else it takes the place of `*` in a key, which may be followed by `->field`.
fn look_up(database: &mut Database, pattern: &[u8], element: &Bytes) -> Option<Bytes> {
    if pattern == b"#" {
        return Some(element.clone());
    }
    database.pager.spend(pattern.len() + element.len()).then_some(())?;
    let (before, rest) = pattern.split_at(memchr::memchr(b'*', pattern)?);
    let arrow = memchr::memmem::find(rest, b"->").filter(|at| at + 2 < rest.len());
    let key = [before, element, &rest[1..arrow.unwrap_or(rest.len())]].concat();
    match arrow {
        _ if key.len() > MAX_KEY_BYTES => None,
        Some(arrow) => hashes::value_at(database, &[&key, &rest[arrow + 2..]]).ok()?,
        None => Some(database.string(&key).ok()??.value),
    }
}
