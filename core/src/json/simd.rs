//! SIMD classification of JSON text, 16 bytes per vector.

use wide::u8x16;

pub(super) const LANES: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Lanes(u8x16);

impl Lanes {
    /// Loads the first 16 bytes of `bytes`, padded with zeros.
    #[inline(always)]
    pub fn load(bytes: &[u8]) -> Self {
        Self(u8x16::from_array(bytes.first_chunk().copied().unwrap_or_else(|| load_padded(bytes))))
    }

    #[inline(always)]
    pub fn bytes(self) -> [u8; LANES] {
        self.0.to_array()
    }

    /// A bitmask of the lanes that equal `byte`.
    #[inline(always)]
    pub fn match_byte(self, byte: u8) -> u32 {
        self.0.simd_eq(u8x16::splat(byte)).to_bitmask()
    }

    /// A bitmask of the lanes that contain a square or curly bracket.
    #[inline(always)]
    fn match_brackets(self) -> u32 {
        let curly = self.0 | u8x16::splat(b'{' ^ b'[');
        (curly.simd_eq(u8x16::splat(b'{')) | curly.simd_eq(u8x16::splat(b'}'))).to_bitmask()
    }

    /// The number of bytes before the first that needs escaping. Padding counts as needing it.
    #[inline(always)]
    pub fn plain_length(self) -> usize {
        let equals = |byte| self.0.simd_eq(u8x16::splat(byte));
        let is_control = self.0.min(u8x16::splat(0x1f)).simd_eq(self.0);
        ((is_control | equals(b'"') | equals(b'\\')).to_bitmask() | 1 << LANES).trailing_zeros()
            as usize
    }

    /// A sort key: the bytes as a big-endian integer if they are ASCII, which sorts as in UTF-16;
    /// otherwise zero.
    #[inline(always)]
    pub fn rank(self) -> u128 {
        if self.0.to_bitmask() == 0 { u128::from_be_bytes(self.bytes()) } else { 0 }
    }
}

/// Loads fewer than 16 bytes with two overlapping loads, which is faster than a copy.
#[inline(always)]
fn load_padded(bytes: &[u8]) -> [u8; LANES] {
    let length = bytes.len();
    let (low, high) = if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let overlap = 8 * (LANES - length) as u32;
        (u64::from_le_bytes(*low), u64::from_le_bytes(*high).unbounded_shr(overlap))
    } else if let (Some(low), Some(high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let [low, high] = [low, high].map(|half| u64::from(u32::from_le_bytes(*half)));
        (low | high << (8 * (length - 4)), 0)
    } else {
        (bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)), 0)
    };
    (u128::from(high) << 64 | u128::from(low)).to_le_bytes()
}

/// 64 bytes of text, with a bitmask of the bytes that are outside strings.
pub(super) struct Block {
    pub start: usize,
    lanes: [Lanes; 4],
    outside: u64,
}

impl Block {
    #[inline(always)]
    fn build_mask(lanes: &[Lanes; 4], match_lanes: impl Fn(Lanes) -> u32) -> u64 {
        lanes.iter().rev().fold(0, |mask, lanes| mask << LANES | u64::from(match_lanes(*lanes)))
    }

    #[inline(always)]
    pub fn commas(&self) -> u64 {
        Self::build_mask(&self.lanes, |lanes| lanes.match_byte(b',')) & self.outside
    }

    /// The index in the text of each bracket.
    #[inline(always)]
    pub fn brackets(&self) -> impl Iterator<Item = usize> {
        let mut remaining = Self::build_mask(&self.lanes, Lanes::match_brackets) & self.outside;
        std::iter::from_fn(move || {
            let lane = std::num::NonZero::new(remaining)?.trailing_zeros();
            remaining &= remaining - 1;
            Some(self.start + lane as usize)
        })
    }
}

/// Splits `text` into blocks. `text` must start outside a string.
#[inline(always)]
pub(super) fn split_blocks(text: &[u8]) -> impl Iterator<Item = Block> {
    const EVEN: u64 = u64::MAX / 3;
    let (mut starts_escaped, mut starts_inside) = (0, false);
    text.chunks(4 * LANES).enumerate().map(move |(index, bytes)| {
        let lanes = match bytes.as_chunks().0.first_chunk() {
            Some(full) => full.map(|bytes| Lanes(u8x16::from_array(bytes))),
            None => std::array::from_fn(|vector_index| {
                Lanes::load(bytes.get(vector_index * LANES..).unwrap_or_default())
            }),
        };

        // In a run of backslashes, every second one is an escape. Adding the run's first bit clears
        // the run.
        let slashes = Block::build_mask(&lanes, |lanes| lanes.match_byte(b'\\')) & !starts_escaped;
        let mut escaped = std::mem::take(&mut starts_escaped);
        if slashes != 0 {
            let even_runs = slashes & !slashes.wrapping_add(slashes & !(slashes << 1) & EVEN);
            let escaping = (even_runs & EVEN) | (slashes & !even_runs & !EVEN);
            (escaped, starts_escaped) = (escaped | escaping << 1, escaping >> 63);
        }

        // A byte is inside a string if an odd number of unescaped quotes precede it.
        let quotes = Block::build_mask(&lanes, |lanes| lanes.match_byte(b'"')) & !escaped;
        let inside = (0..6)
            .fold(quotes ^ u64::from(starts_inside), |odd, step| odd ^ odd << (1_u32 << step));
        starts_inside = inside >> 63 == 1;
        Block { start: index * 4 * LANES, lanes, outside: !inside }
    })
}
