//! Any programs, and any words after a command's name, run by a leader.
#![no_main]

use chordal_commands::redis::{Command, Program};
use chordal_core::atomic::{Job, Order};
use chordal_core::client::Operation;
use chordal_sim::Sim;

/// Words that get past the commands' own parsing. A byte beyond these stands for itself.
const WORDS: &str = "a b c 0 1 2 -1 -2 600 8388607 9223372036854775807 -9223372036854775808 1e4000 inf -inf (1 [a - + * a*->b nx xx gt lt ch incr get ex px exat pxat keepttl persist idx len minmatchlen left right before min max count rank maxlen limit rev byscore bylex withscores withvalues weights aggregate by store alpha match type usage";

libfuzzer_sys::fuzz_target!(|input: (Vec<u8>, Vec<(u8, Vec<u8>)>)| {
    let ((raw, commands), mut sim) = (input, Sim::new(1));
    let host = sim.start(|_| {});
    _ = sim.client(host).call(Operation::Order(Order::Found));
    let programs = commands.iter().take(8).map(|(command, args)| {
        let word = |byte: &u8| match WORDS.split(' ').nth(usize::from(*byte)) {
            Some(word) => word.into(),
            // Long ones split pages.
            None => vec![*byte; usize::from(byte % 8).pow(4)],
        };
        let mut program = Program::new(2, false, 0);
        let name = Command::all().nth(usize::from(*command)).map_or("rpush", |it| it.name);
        program.push(name, &Vec::from_iter(args.iter().take(24).map(word)));
        program.into_bytes()
    });
    let jobs = programs.chain([raw.into()]).map(|program| Job::new(0, program, true));
    _ = sim.client(host).call(Operation::Jobs(jobs.collect()));
});
