use std::sync::Arc;

const LZ4_BEST_RATIO: usize = 256;

/// Bytes held as a valid LZ4 block, in memory as on disk. It is cheap to clone.
#[derive(Debug, Clone)]
pub struct Compressed {
    size: usize,
    block: Arc<[u8]>,
}

impl Compressed {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self { size: bytes.as_ref().len(), block: lz4_flex::block::compress(bytes.as_ref()).into() }
    }

    /// `None` unless `block` decompresses to exactly `size` bytes.
    pub(crate) fn from_block(size: usize, block: &[u8]) -> Option<Self> {
        let is_valid = size <= LZ4_BEST_RATIO * block.len()
            && lz4_flex::block::decompress(block, size).is_ok_and(|bytes| bytes.len() == size);
        is_valid.then(|| Self { size, block: block.into() })
    }

    pub(crate) fn block(&self) -> &[u8] {
        &self.block
    }

    /// How many bytes it decompresses to.
    pub fn size(&self) -> usize {
        self.size
    }

    pub fn append_to(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.resize(start + self.size, 0);
        // Both constructors give a block that fills exactly this room.
        _ = lz4_flex::block::decompress_into(&self.block, &mut out[start..]);
    }

    pub fn decompress(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.append_to(&mut bytes);
        bytes
    }
}

/// Two compressors may make different blocks of the same bytes.
impl PartialEq for Compressed {
    fn eq(&self, other: &Self) -> bool {
        self.decompress() == other.decompress()
    }
}

impl Eq for Compressed {}
