//! Unions, intersections and differences. To these, a set is a sorted set whose scores are all 1.

use std::collections::BTreeMap;

use super::collection::Collection;
use super::database::{Args, Database, is, next};
use super::reply::{Answer, Reply, at_least, count, error, integer, syntax_error};
use super::sorted_sets::{self, Scored, score_in};
use super::{floats, sets};
use crate::Kind;

/// What a member that is gathered for a union counts for as work.
const UNION_WORK: usize = 128;

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

#[derive(Clone, Copy, PartialEq)]
enum Output {
    Shown,
    Stored,
    Counted,
}

struct Query<'a> {
    operation: Operation,
    /// Each with its weight.
    inputs: Vec<(Collection<'a>, f64)>,
    aggregate: fn(f64, f64) -> f64,
    /// The most members that are wanted, or 0 for all.
    limit: u64,
    with_scores: bool,
}

macro_rules! commands {
    ($($name:ident: $run:ident($($argument:expr),*);)*) => {$(
        pub(super) fn $name(database: &mut Database, args: Args) -> Answer {
            $run(database, args, $($argument),*)
        }
    )*};
}

commands! {
    sunion: of_sets(Operation::Union, Output::Shown);
    sinter: of_sets(Operation::Intersection, Output::Shown);
    sdiff: of_sets(Operation::Difference, Output::Shown);
    sunionstore: of_sets(Operation::Union, Output::Stored);
    sinterstore: of_sets(Operation::Intersection, Output::Stored);
    sdiffstore: of_sets(Operation::Difference, Output::Stored);
    zunion: of_sorted_sets("zunion", Operation::Union, Output::Shown);
    zinter: of_sorted_sets("zinter", Operation::Intersection, Output::Shown);
    zdiff: of_sorted_sets("zdiff", Operation::Difference, Output::Shown);
    zunionstore: of_sorted_sets("zunionstore", Operation::Union, Output::Stored);
    zinterstore: of_sorted_sets("zinterstore", Operation::Intersection, Output::Stored);
    zdiffstore: of_sorted_sets("zdiffstore", Operation::Difference, Output::Stored);
    zintercard: of_sorted_sets("zintercard", Operation::Intersection, Output::Counted);
}

pub(super) fn sintercard(database: &mut Database, args: Args) -> Answer {
    let (keys, limit) = parse_sintercard(args)?;
    let query = Query::new(database, Operation::Intersection, keys, Kind::Set)?;
    Ok(count(Query { limit, ..query }.run(database).len()))
}

/// Its keys, and its limit or 0.
pub fn parse_sintercard<'a>(args: Args<'a>) -> Answer<(Args<'a>, u64)> {
    let keys = at_least(1, args[0], "numkeys should be greater than 0")?;
    let too_many = || error("Number of keys can't be greater than number of args");
    let (keys, mut options) = args[1..].split_at_checked(keys as usize).ok_or_else(too_many)?;
    let mut limit = 0;
    while let Ok(word) = next(&mut options) {
        limit =
            if is(word, "limit") { limit_of(next(&mut options)?) } else { Err(syntax_error()) }?;
    }
    Ok((keys, limit))
}

fn of_sets(database: &mut Database, args: Args, operation: Operation, output: Output) -> Answer {
    let keys = &args[usize::from(output == Output::Stored)..];
    let members = Query::new(database, operation, keys, Kind::Set)?.run(database);
    if output == Output::Shown {
        return Ok(sets::listed(members.into_iter().map(|(member, _)| member).collect()));
    }
    let mut set = Collection::replace(database, Kind::Set, args[0]);
    members.iter().for_each(|(member, _)| _ = sets::add(database, &mut set, member));
    Ok(set.save(database))
}

fn of_sorted_sets(
    database: &mut Database,
    args: Args,
    command: &str,
    operation: Operation,
    output: Output,
) -> Answer {
    let mut words = &args[usize::from(output == Output::Stored)..];
    let keys @ 1.. = integer(next(&mut words)?)? else {
        return Err(error(format_args!("at least 1 input key is needed for '{command}' command")));
    };
    let (keys, options) = words.split_at_checked(keys as usize).ok_or_else(syntax_error)?;
    let query = Query::new(database, operation, keys, Kind::SortedSet)?.with(options, output)?;
    let (with_scores, mut members) = (query.with_scores, query.run(database));
    members
        .sort_unstable_by(|a, b| (a.1 + 0.0).total_cmp(&(b.1 + 0.0)).then_with(|| a.0.cmp(&b.0)));
    Ok(match output {
        Output::Shown => sorted_sets::listed(members, with_scores),
        Output::Stored => sorted_sets::store(database, args[0], members),
        Output::Counted => count(members.len()),
    })
}

impl<'a> Query<'a> {
    /// Each key must be a set, or of this `kind`.
    fn new(
        database: &mut Database,
        operation: Operation,
        keys: Args<'a>,
        kind: Kind,
    ) -> Answer<Query<'a>> {
        let mut open = |key| {
            Collection::open(database, kind, key)
                .or_else(|_| Collection::open(database, Kind::Set, key))
        };
        let inputs = keys.iter().map(|key| Ok((open(key)?, 1.0))).collect::<Answer<_>>()?;
        Ok(Query { operation, inputs, aggregate: sum, limit: 0, with_scores: false })
    }

    fn with(mut self, mut options: Args, output: Output) -> Answer<Query<'a>> {
        let has_scores = self.operation != Operation::Difference && output != Output::Counted;
        while let Ok(word) = next(&mut options) {
            match word {
                _ if has_scores && is(word, "weights") && options.len() >= self.inputs.len() => {
                    for (_, weight) in &mut self.inputs {
                        *weight = floats::exact(next(&mut options)?)
                            .ok_or_else(|| error("weight value is not a float"))?;
                    }
                }
                _ if has_scores && is(word, "aggregate") => {
                    self.aggregate = match next(&mut options)? {
                        word if is(word, "sum") => sum,
                        word if is(word, "min") => f64::min,
                        word if is(word, "max") => f64::max,
                        _ => return Err(syntax_error()),
                    }
                }
                _ if output == Output::Shown && is(word, "withscores") => self.with_scores = true,
                _ if output == Output::Counted && is(word, "limit") => {
                    self.limit = limit_of(next(&mut options)?)?
                }
                _ => return Err(syntax_error()),
            }
        }
        Ok(self)
    }

    fn run(mut self, database: &mut Database) -> Vec<Scored> {
        // An intersection then costs only as much as its smallest input.
        if self.operation != Operation::Difference {
            self.inputs.sort_by_key(|(input, _)| input.len());
        }
        if self.operation == Operation::Union {
            return self.union(database);
        }
        let Some((first, others)) = self.inputs.split_first() else { return Vec::new() };
        let takes_part =
            |it: &&(Collection, f64)| self.operation != Operation::Difference || !it.0.is_empty();
        let others = Vec::from_iter(others.iter().filter(takes_part));
        let kept = weighted(database, first).into_iter().filter_map(|(member, mut score)| {
            for (other, weight) in &others {
                // Past the limit of work nothing is found, and a difference would go on.
                if !database.pager.spend(0) {
                    return None;
                }
                match (other.get(database, &member), self.operation) {
                    (None, Operation::Difference) => {}
                    (Some(entry), Operation::Intersection) => {
                        score = (self.aggregate)(score, weight * score_or_one(&entry))
                    }
                    _ => return None,
                }
            }
            Some((member, score))
        });
        kept.take(if self.limit == 0 { usize::MAX } else { self.limit as usize }).collect()
    }

    fn union(&self, database: &mut Database) -> Vec<Scored> {
        let mut all = BTreeMap::new();
        for input in &self.inputs {
            database.pager.spend(UNION_WORK.saturating_mul(input.0.len() as usize));
            for (member, score) in weighted(database, input) {
                all.entry(member)
                    .and_modify(|it| *it = (self.aggregate)(*it, score))
                    .or_insert(score);
            }
        }
        all.into_iter().collect()
    }
}

fn weighted(database: &mut Database, (input, weight): &(Collection, f64)) -> Vec<Scored> {
    let members = input.members(database).into_iter();
    members.map(|(member, entry)| (member, or_zero(weight * score_or_one(&entry)))).collect()
}

fn score_or_one(entry: &[u8]) -> f64 {
    if entry.is_empty() { 1.0 } else { score_in(entry) }
}

fn sum(a: f64, b: f64) -> f64 {
    or_zero(a + b)
}

fn or_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

fn limit_of(digits: &[u8]) -> Result<u64, Reply> {
    at_least(0, digits, "LIMIT can't be negative")
}
