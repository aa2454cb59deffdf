//! Any bytes as Redis requests. How they are cut into reads must make no difference.
#![no_main]

#[path = "../../crates/chordal-server/src/redis/parser.rs"]
mod parser;

use bytes::{Bytes, BytesMut};
use chordal_commands::redis::glob;

const LIMIT: usize = 1024;

fn parse(bytes: &[u8], step: usize) -> (Vec<Vec<Bytes>>, Result<bool, &'static str>) {
    let (mut parser, mut input, mut commands) =
        (parser::Parser::default(), BytesMut::new(), Vec::new());
    for chunk in bytes.chunks(step) {
        input.extend_from_slice(chunk);
        while let Some(command) = parser.next(&mut input, LIMIT).transpose() {
            match command {
                Ok(words) => commands.push(words),
                Err(why) => return (commands, Err(why)),
            }
        }
        assert!(parser.bytes_held() <= 2 * LIMIT);
    }
    (commands, Ok(parser.is_midway()))
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let whole = parse(bytes, usize::MAX);
    assert_eq!(whole, parse(bytes, 1 + bytes.len() % 5));
    for words in whole.0 {
        let (pattern, text) = (&words[0], &words[words.len() - 1]);
        let is_match = glob::Glob::new(pattern).matches(text).unwrap_or(false);
        assert!(!is_match || text.starts_with(glob::prefix(pattern)));
    }
});
