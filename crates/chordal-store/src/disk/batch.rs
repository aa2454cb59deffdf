//! Rows to write, all or none, in the form in which a driver logs them.
//!
//! Each is the length of its key and that of its value, both as 4 big-endian bytes, then the key,
//! then the value. A deleted row has no value, and all ones for that length.

const DELETED: u32 = u32::MAX;

/// Rows to write, all or none, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Batch {
    bytes: Vec<u8>,
    rows: usize,
    must_sync: bool,
}

/// A key, and its value unless the row is deleted.
pub type Row<'a> = (&'a [u8], Option<&'a [u8]>);

impl Batch {
    /// The batch with [these bytes](Self::as_bytes), unless they are malformed.
    pub fn from_bytes(bytes: Vec<u8>) -> Option<Batch> {
        let (mut rest, mut rows) = (&bytes[..], 0);
        while !rest.is_empty() {
            take_row(&mut rest)?;
            rows += 1;
        }
        Some(Batch { bytes, rows, must_sync: false })
    }

    pub(crate) fn with_capacity(bytes: usize) -> Batch {
        Batch { bytes: Vec::with_capacity(bytes), ..Batch::default() }
    }

    /// Its encoding.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// How many rows it has.
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Whether it has no row.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// Whether it must be synced before it is reported as written, even by a driver that defers syncs.
    pub fn must_sync(&self) -> bool {
        self.must_sync
    }

    pub(crate) fn demand_sync(&mut self) {
        self.must_sync = true;
    }

    /// Its rows. Of two with one key, the later counts.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || take_row(&mut rest))
    }

    /// Adds a row.
    pub fn push(&mut self, (key, value): Row<'_>) {
        self.begin_row(key, value.map_or(DELETED, |value| value.len() as u32));
        self.bytes.extend_from_slice(value.unwrap_or_default());
    }

    /// Adds a row, and returns the encoded value.
    pub fn put(&mut self, key: &[u8], value: &impl prost::Message) -> &[u8] {
        self.put_with(key, |bytes| value.encode_raw(bytes))
    }

    pub(crate) fn put_with(&mut self, key: &[u8], append: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        self.begin_row(key, 0);
        let start = self.bytes.len();
        append(&mut self.bytes);
        let length = (self.bytes.len() - start) as u32;
        self.bytes[start - key.len() - 4..][..4].copy_from_slice(&length.to_be_bytes());
        &self.bytes[start..]
    }

    fn begin_row(&mut self, key: &[u8], value_length: u32) {
        self.bytes.extend([key.len() as u32, value_length].map(u32::to_be_bytes).as_flattened());
        self.bytes.extend_from_slice(key);
        self.rows += 1;
    }
}

fn take_row<'a>(bytes: &mut &'a [u8]) -> Option<Row<'a>> {
    let mut length = || Some(u32::from_be_bytes(*bytes.split_off(..4)?.first_chunk()?));
    let (key_length, value_length) = (length()?, length()?);
    let key = bytes.split_off(..key_length as usize)?;
    match value_length {
        DELETED => Some((key, None)),
        length => Some((key, Some(bytes.split_off(..length as usize)?))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn its_bytes_give_its_rows_back_and_a_cut_row_is_refused() {
        let mut batch = Batch::default();
        assert_eq!(batch.put(b"a", &7u32), [8, 7]);
        batch.push((b"b", None));
        batch.push((b"c", Some(b"")));
        let rows: [Row<'_>; 3] = [(b"a", Some(&[8, 7])), (b"b", None), (b"c", Some(b""))];
        assert!(batch.rows().eq(rows));
        assert_eq!(Batch::from_bytes(batch.as_bytes()[..10].into()), None);
        assert_eq!(Batch::from_bytes(batch.as_bytes().into()), Some(batch));
    }
}
