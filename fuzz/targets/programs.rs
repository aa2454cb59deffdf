//! Any programs, and any words after a command's name, run by a leader.
#![no_main]

use chordal_commands::redis::{COMMANDS, Program};
use chordal_core::atomic::{Job, Order};
use chordal_core::client::Operation;
use chordal_sim::Sim;

/// Words that get past the commands' own parsing. A byte beyond these stands for itself.
const WORDS: &str = "a b 0 1 -1 8388607 9223372036854775807 -9223372036854775808 1e4000 nx xx gt lt get ex px exat pxat keepttl persist idx len minmatchlen";

libfuzzer_sys::fuzz_target!(|input: (Vec<u8>, Vec<(u8, Vec<u8>)>)| {
    let ((raw, commands), mut sim) = (input, Sim::new(1));
    let host = sim.start(|_| {});
    _ = sim.client(host).call(Operation::Order(Order::Found));
    let programs = commands.iter().take(8).map(|(command, args)| {
        let word = |byte: &u8| {
            WORDS.split(' ').nth(usize::from(byte % 32)).map_or(vec![*byte], Into::into)
        };
        let mut program = Program::new(2, false, 0);
        program.push(
            COMMANDS[usize::from(*command) % COMMANDS.len()].name,
            &Vec::from_iter(args.iter().take(8).map(word)),
        );
        program.into_bytes()
    });
    let jobs = programs.chain([raw.into()]).map(|program| Job::new(0, program, true));
    _ = sim.client(host).call(Operation::Jobs(jobs.collect()));
});
