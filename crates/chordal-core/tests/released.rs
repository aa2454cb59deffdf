//! Every release's messages and rows, as recorded in `released/`, still mean what they did.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use chordal_core::wire::Message;
use chordal_core::wire::client::{Reply, Request};
use protox::prost_reflect::Kind;

fn releases() -> Vec<PathBuf> {
    let found = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../released")).unwrap();
    let releases: Vec<_> = found.map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    releases
}

/// A line for each field and each value of an enum.
fn schema(directory: &Path) -> BTreeSet<String> {
    let mut compiler = protox::Compiler::new([directory]).unwrap();
    let files = fs::read_dir(directory).unwrap().map(|it| it.unwrap().file_name());
    let pool = compiler.open_files(files).unwrap();
    let (pool, mut lines) = (pool.descriptor_pool(), BTreeSet::new());
    for field in pool.all_messages().flat_map(|message| Vec::from_iter(message.fields())) {
        let kind = match field.kind() {
            Kind::Message(it) => it.full_name().into(),
            Kind::Enum(it) => it.full_name().into(),
            scalar => format!("{scalar:?}"),
        };
        let (name, number) = (field.full_name(), field.number());
        let choice =
            field.containing_oneof().map(|it| format!(" in {}", it.name())).unwrap_or_default();
        lines.insert(format!("{:?} {kind} {name} = {number}{choice}", field.cardinality()));
    }
    for value in pool.all_enums().flat_map(|it| Vec::from_iter(it.values())) {
        lines.insert(format!("{} = {}", value.full_name(), value.number()));
    }
    lines
}

fn present_schema() -> BTreeSet<String> {
    schema(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/proto")))
}

#[test]
fn no_field_has_gone_or_changed_its_number_or_type() {
    for release in releases() {
        let lost = &schema(&release.join("proto")) - &present_schema();
        assert!(lost.is_empty(), "{release:?} has {lost:#?}");
    }
}

#[test]
fn a_field_that_changes_its_number_is_noticed() {
    let changed = tempfile::tempdir().unwrap();
    for file in fs::read_dir(releases()[0].join("proto")).unwrap().map(Result::unwrap) {
        let text = fs::read_to_string(file.path()).unwrap().replace("known = 7;", "known = 70;");
        fs::write(changed.path().join(file.file_name()), text).unwrap();
    }
    let lost = &schema(changed.path()) - &present_schema();
    assert_eq!(Vec::from_iter(lost), ["Optional fixed64 chordal.store.Read.known = 70"]);
}

/// Each line of `file` ends in a frame.
fn assert_understood_whole<M: prost::Message + Default>(file: &str, at_least: usize) {
    for release in releases() {
        let lines = fs::read_to_string(release.join(file)).unwrap();
        assert!(lines.lines().count() >= at_least);
        for line in lines.lines() {
            let frame = hex::decode(line.rsplit(' ').next().unwrap()).unwrap();
            // Decoding drops whatever it does not know.
            assert_eq!(M::decode(&frame[..]).unwrap().encode_to_vec(), frame, "{line}");
        }
    }
}

#[test]
fn every_recorded_frame_is_understood_whole() {
    assert_understood_whole::<Message>("peers.txt", 31);
    assert_understood_whole::<Request>("requests.txt", 8);
    assert_understood_whole::<Reply>("replies.txt", 8);
}
