//! LCS: the longest common subsequence of two strings.

use super::database::{Args, Database, is};
use super::reply::{Answer, Reply, count, error, fields, integer, syntax_error};

/// It takes a step for each pair of bytes, and holds its group up meanwhile.
const MAX_PAIRS: usize = 1 << 22;
/// A step takes as long as copying this much.
const BYTES_PER_PAIR: usize = 8;

/// Bytes that are in a row in both strings, by where they begin in each.
struct Run {
    starts: [usize; 2],
    length: usize,
}

pub(super) fn lcs(database: &mut Database, args: Args) -> Answer {
    let [Ok(a), Ok(b)] = [0, 1].map(|it| database.string(args[it])) else {
        return Err(error("The specified keys must contain string values"));
    };
    let [a, b] = [a, b].map(|it| it.map(|it| it.value).unwrap_or_default());
    let (mut wants_length, mut wants_runs, mut with_lengths, mut shortest) =
        (false, false, false, 0);
    let mut options = args[2..].iter();
    while let Some(word) = options.next() {
        match word {
            _ if is(word, "len") => wants_length = true,
            _ if is(word, "idx") => wants_runs = true,
            _ if is(word, "withmatchlen") => with_lengths = true,
            _ if is(word, "minmatchlen") => {
                shortest = integer(options.next().ok_or_else(syntax_error)?)?
            }
            _ => return Err(syntax_error()),
        }
    }
    if wants_length && wants_runs {
        return Err(error("If you want both the length and indexes, please just use IDX."));
    }
    if a.len().saturating_mul(b.len()) > MAX_PAIRS {
        return Err(error("the lengths of the strings, multiplied, are over the limit of 4 Mi"));
    }
    if !database.pager.spend(BYTES_PER_PAIR * a.len() * b.len()) {
        return Ok(Reply::Nil);
    }
    let runs = common_runs(&a, &b);
    let length = count(runs.iter().map(|run| run.length).sum::<usize>());
    let describe = |run: &Run| {
        let range = |start: usize| Reply::Array(vec![count(start), count(start + run.length - 1)]);
        let ranges = run.starts.into_iter().map(range);
        Reply::Array(ranges.chain(with_lengths.then(|| count(run.length))).collect())
    };
    Ok(if wants_runs {
        let matches = runs.iter().filter(|run| run.length as i64 >= shortest).map(describe);
        fields([("matches", Reply::Array(matches.collect())), ("len", length)])
    } else if wants_length {
        length
    } else {
        let bytes = runs.iter().rev().flat_map(|run| &a[run.starts[0]..][..run.length]);
        Reply::Bulk(bytes.copied().collect())
    })
}

/// The last comes first.
fn common_runs(a: &[u8], b: &[u8]) -> Vec<Run> {
    // The length of the answer for each two prefixes.
    let (width, mut runs) = (b.len() + 1, Vec::<Run>::new());
    let mut lengths = vec![0u16; (a.len() + 1) * width];
    for (i, j) in (1..=a.len()).flat_map(|i| (1..=b.len()).map(move |j| (i, j))) {
        let at = i * width + j;
        lengths[at] = match a[i - 1] == b[j - 1] {
            true => lengths[at - width - 1] + 1,
            false => lengths[at - width].max(lengths[at - 1]),
        };
    }
    let (mut i, mut j) = (a.len(), b.len());
    while i > 0 && j > 0 {
        if a[i - 1] == b[j - 1] {
            let length = runs.pop_if(|run| run.starts == [i, j]).map_or(0, |run| run.length) + 1;
            (i, j) = (i - 1, j - 1);
            runs.push(Run { starts: [i, j], length });
        } else if lengths[(i - 1) * width + j] > lengths[i * width + j - 1] {
            i -= 1;
        } else {
            j -= 1;
        }
    }
    runs
}
