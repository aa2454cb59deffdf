//! The types in `src/wire/generated/` are checked in, so that no build needs a protobuf compiler.
//! After a change to `proto/`, this test writes them anew, and fails once to say so.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;

#[test]
fn the_generated_types_are_those_of_the_schema() {
    let fresh = tempfile::tempdir().unwrap();
    let files = protox::compile(["peer.proto", "client.proto", "disk.proto"], ["proto"]).unwrap();
    prost_build::Config::new()
        .bytes(["."])
        .extern_path(".chordal.base", "::chordal_store::encoded")
        // The store has these on its disk too, so it encodes them itself.
        .extern_path(".chordal.base.Fingerprint", "::chordal_store::Fingerprint")
        .extern_path(".chordal.store.Stamp", "::chordal_store::Stamp")
        .extern_path(".chordal.store.Entry", "::chordal_store::Entry")
        .extern_path(".chordal.store.Record", "::chordal_store::Record")
        .extern_path(".chordal.disk.Head", "::chordal_store::Head")
        .extern_path(".chordal.time.Timeline", "::chordal_store::Timeline")
        .extern_path(".chordal.time.Beacon", "::chordal_store::Epoch")
        .extern_path(".chordal.time.Watermark", "::chordal_store::Watermark")
        // So has the atomic layer most of its own.
        .extern_path(".chordal.atomic", "::chordal_atomic")
        .extern_path(".chordal.atomic.Nothing", "()")
        // Every queue of messages is as wide as the largest kind, so the large ones are boxed.
        .boxed(".chordal.peer.Message.layer.store")
        .boxed(".chordal.peer.Message.layer.time")
        .boxed(".chordal.peer.Message.layer.atomic")
        .boxed(".chordal.peer.Message.layer.spread")
        .boxed(".chordal.peer.Message.layer.echo")
        .boxed(".chordal.peer.Message.layer.absences")
        .boxed(".chordal.peer.Message.relay")
        .boxed(".chordal.ring.Message.kind.seek")
        .boxed(".chordal.routing.Message.kind.forward")
        .boxed(".chordal.routing.Message.kind.found")
        .boxed(".chordal.routing.Message.kind.pong")
        .boxed(".chordal.store.ReadAnswer.page")
        .boxed(".chordal.store.Refusal.hint")
        .boxed(".chordal.client.Reply.outcome.status")
        .boxed(".chordal.client.Reply.outcome.members")
        .disable_comments(["."])
        .out_dir(fresh.path())
        .compile_fds(files)
        .unwrap();

    let mut rewritten = Vec::new();
    for file in fs::read_dir(fresh.path()).unwrap().map(Result::unwrap) {
        let path = Path::new("src/wire/generated").join(file.file_name());
        let code = fs::read_to_string(file.path()).unwrap();
        if !fs::read_to_string(&path).is_ok_and(|old| old.lines().eq(code.lines())) {
            fs::write(&path, code).unwrap();
            rewritten.push(path);
        }
    }
    assert!(rewritten.is_empty(), "these were out of date, and have been written: {rewritten:?}");
}
