//! Writing a file of any size with bounded memory.

use std::{io, mem};

use object_store::{MultipartUpload, ObjectStoreExt};

use super::Location;
use crate::Result;

/// Object stores want parts of one size, and of at least 5 MiB.
const PART_BYTES: usize = 8 << 20;

/// A file being written. No reader sees it before [`finish`](Self::finish), and dropping it abandons it.
///
/// The errors of its [`io::Write`] methods wrap an [`Error`](crate::Error).
#[derive(Debug)]
pub struct FileWriter {
    location: Location,
    buffer: Vec<u8>,
    upload: Option<Box<dyn MultipartUpload>>,
    size: u64,
}

impl FileWriter {
    pub(super) fn new(location: Location) -> Self {
        Self { location, buffer: Vec::new(), upload: None, size: 0 }
    }

    /// Adds to the file.
    pub fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.size += bytes.len() as u64;
        while self.buffer.len() + bytes.len() > PART_BYTES {
            let (fitting, rest) = bytes.split_at(PART_BYTES - self.buffer.len());
            self.buffer.extend_from_slice(fitting);
            self.send_part()?;
            bytes = rest;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    /// Makes the file durable and visible, and returns its size.
    pub fn finish(mut self) -> Result<u64> {
        if self.upload.is_some() {
            self.send_part()?;
        }
        match &mut self.upload {
            Some(upload) => drop(self.location.run("write", upload.complete())?),
            None => self.location.write(mem::take(&mut self.buffer))?,
        }
        self.upload = None;
        Ok(self.size)
    }

    fn send_part(&mut self) -> Result<()> {
        let (store, path) = self.location.in_store();
        let upload = match &mut self.upload {
            Some(upload) => upload,
            none => none.insert(self.location.run("write", store.put_multipart(path))?),
        };
        let part = mem::take(&mut self.buffer);
        self.location.run("write", async { upload.put_part(part.into()).await })
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        // A bucket would keep the parts, and charge for them. The local store's upload tidies up by itself.
        if let Some(upload) = self.upload.as_mut().filter(|_| !self.location.is_local()) {
            let _ = self.location.run("abandon", upload.abort());
        }
    }
}

impl io::Write for FileWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.append(bytes).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
