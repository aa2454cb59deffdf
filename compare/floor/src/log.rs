//! A thread that writes and syncs what has gathered, over bytes that the file already has.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, Sender, channel};

use mio::Waker;

const FILE_BYTES: usize = 64 << 20;

pub struct Log {
    pub gathering: Vec<u8>,
    /// How many syncs have begun, and how many have ended.
    pub begun: u64,
    pub ended: u64,
    orders: Sender<Vec<u8>>,
    results: Receiver<io::Result<()>>,
}

impl Log {
    pub fn create(path: &str, waker: Waker) -> io::Result<Log> {
        let mut file = File::create(path)?;
        (0..FILE_BYTES / 4096).try_for_each(|_| file.write_all(&[0; 4096]))?;
        file.sync_all()?;
        let ((orders, ordered), (done, results)) = (channel::<Vec<u8>>(), channel());
        std::thread::spawn(move || {
            let mut position = 0;
            for bytes in ordered {
                _ = done.send(file.write_all_at(&bytes, position).and_then(|()| file.sync_data()));
                _ = waker.wake();
                position = (position + bytes.len() as u64) % FILE_BYTES as u64;
            }
        });
        Ok(Log { gathering: Vec::new(), begun: 0, ended: 0, orders, results })
    }

    pub fn advance(&mut self) -> io::Result<()> {
        if let Ok(result) = self.results.try_recv() {
            self.ended += result.map(|()| 1)?;
        }
        if self.begun == self.ended && !self.gathering.is_empty() {
            self.begun += 1;
            _ = self.orders.send(std::mem::take(&mut self.gathering));
        }
        Ok(())
    }
}
