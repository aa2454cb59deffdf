//! Scripts by their digests. The ring keeps them as atomic keys, in a database that no client can select,
//! and each front keeps those that it has used. A leader is always sent a script's text.

use bytes::Bytes;
use chordal::Handle;
use chordal::serving::{ask, job_for};
use chordal_commands::SCRIPTS;
use chordal_commands::redis::reply::{
    Answer, OK, Reply, bulk, count, error, unknown_subcommand, wrong_arity,
};
use chordal_commands::redis::{Command, digest};
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::databases;

const MAX_CACHED_BYTES: usize = 32 << 20;
const OVERHEAD_BYTES: usize = 128;
const DIGEST_BYTES: usize = 40;
/// A program may make a new script for every EVAL, so those are kept only for a day after their first use.
const EVAL_SECONDS: &[u8] = b"86400";

#[derive(Default)]
pub struct Scripts(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    texts: HashMap<Vec<u8>, Bytes>,
    /// Those that only a reader has sent, and so the ring may lack.
    unshared: HashSet<Vec<u8>>,
    bytes: usize,
}

impl Scripts {
    /// Turns an EVALSHA into an EVAL, if the script is at hand. Returns the command that `words` then are,
    /// unless they must be [prepared](Self::prepare).
    pub fn resolve(
        &self,
        command: &'static Command,
        words: &mut [Bytes],
    ) -> Option<&'static Command> {
        let (Some(rest), [name, script, ..]) = (command.name.strip_prefix("evalsha"), &mut *words)
        else {
            let (name, cache) = (digest(words.get(1)?).into_bytes(), self.0.lock());
            let is_shared = cache.texts.contains_key(&name) && !cache.unshared.contains(&name);
            return is_shared.then_some(command);
        };
        let plain = Command::named(if rest.is_empty() { b"eval" } else { b"eval_ro" })?;
        (*script, *name) = (self.text(script)?, plain.name.into());
        Some(plain)
    }

    /// Like [`Self::resolve`], but fetches the script of an EVALSHA from the ring, or stores that of an EVAL.
    pub async fn prepare(
        &self,
        ring: &Handle,
        may_write: bool,
        command: &'static Command,
        words: &mut [Bytes],
    ) -> Answer<&'static Command> {
        if let Some(command) = self.resolve(command, words) {
            return Ok(command);
        } else if !command.name.starts_with("evalsha") {
            // If it does not compile, or cannot be stored, running it will say so or not need that.
            _ = self.store(may_write.then_some(ring), &words[1], Some(EVAL_SECONDS)).await;
        } else if let name = words[1].to_ascii_lowercase()
            && name.len() == DIGEST_BYTES
            && let Some(text) = ask(ring, job_for(SCRIPTS, "get", &[&name])).await?.pop()
        {
            self.cache(name, &text, true);
        }
        Ok(self.resolve(command, words).unwrap_or(command))
    }

    /// SCRIPT.
    pub async fn run(
        &self,
        ring: &Handle,
        may_write: bool,
        subcommand: &[u8],
        args: &[Bytes],
    ) -> Answer {
        Ok(match (subcommand, args) {
            (b"load", [text]) => bulk(self.store(may_write.then_some(ring), text, None).await?),
            (b"exists", [_, ..]) => {
                let mut found = Vec::new();
                for name in args.iter().map(|it| it.to_ascii_lowercase()) {
                    let is_kept = async || {
                        ask(ring, job_for(SCRIPTS, "exists", &[&name])).await.map(|it| it == ["1"])
                    };
                    // A writer must load what only this front has, or no other would.
                    let is_here = self.text(&name).is_some()
                        && !(may_write && self.0.lock().unshared.contains(&name));
                    found.push(count(name.len() == DIGEST_BYTES && (is_here || is_kept().await?)));
                }
                Reply::Array(found)
            }
            (b"flush", _) => {
                chordal_commands::redis::check_flush(args)
                    .map_err(|_| error("SCRIPT FLUSH only support SYNC|ASYNC option"))?;
                databases::flush(ring, SCRIPTS).await.map(|()| OK)?
            }
            (b"kill", []) => Reply::Error("NOTBUSY No scripts in execution right now.".into()),
            (b"load" | b"exists" | b"kill", _) => {
                wrong_arity(&format!("script|{}", subcommand.escape_ascii()))
            }
            _ => unknown_subcommand("script", subcommand),
        })
    }

    pub fn forget(&self) {
        *self.0.lock() = Cache::default();
    }

    pub fn cached(&self) -> usize {
        self.0.lock().texts.len()
    }

    /// Without a ring, only this front keeps it.
    async fn store(
        &self,
        ring: Option<&Handle>,
        text: &Bytes,
        seconds: Option<&[u8]>,
    ) -> Answer<String> {
        let name = digest(text);
        let args = Vec::from_iter([name.as_bytes(), text].into_iter().chain(seconds));
        if let Some(ring) = ring {
            ask(ring, job_for(SCRIPTS, "keep", &args)).await?;
        }
        self.cache(name.clone().into(), text, ring.is_some());
        Ok(name)
    }

    fn text(&self, name: &[u8]) -> Option<Bytes> {
        let name = Some(name).filter(|it| it.len() == DIGEST_BYTES)?;
        self.0.lock().texts.get(&name.to_ascii_lowercase()).cloned()
    }

    fn cache(&self, name: Vec<u8>, text: &[u8], is_shared: bool) {
        let mut cache = self.0.lock();
        if is_shared {
            cache.unshared.remove(&name);
        }
        if cache.texts.contains_key(&name) {
            return;
        }
        if cache.bytes > MAX_CACHED_BYTES {
            *cache = Cache::default();
        }
        cache.unshared.extend((!is_shared).then(|| name.clone()));
        cache.bytes += OVERHEAD_BYTES + text.len();
        cache.texts.insert(name, Bytes::copy_from_slice(text));
    }
}
