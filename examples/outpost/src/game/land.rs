//! The map. Only its seed is saved and sent: a hook grows the terrain from it in each process.

use bevy_ecs::prelude::*;
use everstate_bevy::prelude::*;
use fastnoise_lite::{FastNoiseLite, FractalType};
use fastrand::Rng;

use super::Tile;

/// The side of a chunk, in tiles. Each chunk has one village.
const CHUNK: i16 = 24;
const COLUMNS: i16 = 6;
const ROWS: i16 = 4;

/// What a tile is covered with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Terrain {
    /// Open water, which also surrounds the map.
    Deep,
    /// Water near a shore.
    Shallows,
    /// A shore.
    Sand,
    /// Open ground.
    Grass,
    /// Trees, which can be walked among.
    Forest,
    /// A mountain.
    Rock,
    /// A village's crops.
    Field,
    /// The front of a house.
    House,
    /// The tile above the front of a house.
    Roof,
    /// A road, or a village's square.
    Road,
    /// A road over water.
    Bridge,
}

impl Terrain {
    /// Whether a player can stand on this terrain.
    pub fn is_walkable(self) -> bool {
        !matches!(self, Self::Deep | Self::Shallows | Self::Rock)
    }

    /// Whether a cart can drive on this terrain.
    pub fn is_road(self) -> bool {
        matches!(self, Self::Road | Self::Bridge)
    }
}

/// The map, as a tracked resource.
#[derive(Resource, Stateful, Default, Debug)]
pub struct Land {
    #[persist]
    #[sync(hook = grow)]
    seed: Option<u64>,
    // The fields below have no attribute, so they are neither saved nor sent.
    tiles: Vec<Terrain>,
    squares: Vec<Tile>,
}

impl Land {
    /// The map's width, in tiles.
    pub const WIDTH: i16 = COLUMNS * CHUNK;
    /// The map's height, in tiles.
    pub const HEIGHT: i16 = ROWS * CHUNK;
    /// How many chunks the map has.
    pub const CHUNKS: usize = (COLUMNS * ROWS) as usize;
    pub(super) const CHUNK: i16 = CHUNK;
    /// Within this distance of a village's square there is no water and no rock.
    pub(super) const CLEARING: f32 = 7.5;

    /// The map that this seed gives.
    pub fn new(seed: u64) -> Self {
        let mut land = Self { seed: Some(seed), ..Self::default() };
        land.grow();
        land
    }

    /// The map's chunks, row by row.
    pub fn chunks() -> impl Iterator<Item = Chunk> {
        grid(COLUMNS, ROWS).map(|cell| Chunk::new(cell.x.into(), cell.y.into(), 0))
    }

    /// What covers a tile.
    pub fn terrain(&self, at: Tile) -> Terrain {
        index(at).and_then(|index| self.tiles.get(index)).copied().unwrap_or(Terrain::Deep)
    }

    /// The middle of each chunk's village, row by row.
    pub fn squares(&self) -> &[Tile] {
        &self.squares
    }

    /// Where a traveller arrives in the village with this index: on a road, beside a chest.
    pub fn gate(&self, village: u8) -> Option<Tile> {
        self.squares.get(usize::from(village)).map(|square| square.offset(3, 0))
    }

    /// Where new players arrive.
    pub fn arrivals(&self) -> Tile {
        self.gate(COLUMNS as u8 + 2).unwrap_or_default()
    }

    /// The index of the village after the one in this tile's chunk. The first follows the last.
    pub fn next_village(at: Tile) -> u8 {
        (at.y / CHUNK * COLUMNS + at.x / CHUNK + 1).rem_euclid(COLUMNS * ROWS) as u8
    }

    /// Whether a road joins two squares, as it does those of chunks that share a side.
    pub fn has_road(from: Tile, to: Tile) -> bool {
        (from.x / CHUNK).abs_diff(to.x / CHUNK) + (from.y / CHUNK).abs_diff(to.y / CHUNK) == 1
    }

    /// The hook of `seed`. It runs when a server restores the world and when a client receives it.
    fn grow(&mut self) {
        let Some(seed) = self.seed else { return };
        let mut rng = Rng::with_seed(seed);
        let mut middle = |chunk| chunk * CHUNK + CHUNK / 2 + rng.i16(-2..=2);
        self.squares = grid(COLUMNS, ROWS)
            .map(|chunk| Tile { x: middle(chunk.x), y: middle(chunk.y) })
            .collect();

        let (heights, woods) = (noise(&mut rng, 0.04), noise(&mut rng, 0.07));
        self.tiles = grid(Self::WIDTH, Self::HEIGHT)
            .map(|at| {
                let square = self.squares[(at.y / CHUNK * COLUMNS + at.x / CHUNK) as usize];
                wilderness(at.distance(square), heights(at), woods(at))
            })
            .collect();

        let squares = self.squares.clone();
        for (index, &square) in squares.iter().enumerate() {
            self.settle(square, &mut rng);
            for &other in squares[..index].iter().filter(|&&other| Self::has_road(other, square)) {
                self.lay_road(other, square);
            }
        }
    }

    /// Gives a village a square, and a field or some houses in each corner between its roads.
    fn settle(&mut self, square: Tile, rng: &mut Rng) {
        for tile in grid(3, 3) {
            self.cover(square.offset(tile.x - 1, tile.y - 1), Terrain::Road);
        }
        let farm = rng.usize(..4);
        for (corner, (east, south)) in [(1, 1), (1, -1), (-1, 1), (-1, -1)].into_iter().enumerate()
        {
            for tile in grid(4, 3) {
                let at = square.offset(east * (tile.x + 2), south * (tile.y + 2));
                if corner == farm {
                    self.cover(at, Terrain::Field);
                } else if tile.x % 2 == 0 && tile.y == 1 && rng.u8(..4) > 0 {
                    self.cover(at, Terrain::House);
                    self.cover(at.offset(0, -1), Terrain::Roof);
                }
            }
        }
    }

    /// A road leaves and arrives straight, and bends half way.
    fn lay_road(&mut self, from: Tile, to: Tile) {
        let (x, y) = (from.x.midpoint(to.x), from.y.midpoint(to.y));
        let bends = match from.y / CHUNK == to.y / CHUNK {
            true => [Tile { x, ..from }, Tile { x, ..to }, to],
            false => [Tile { y, ..from }, Tile { y, ..to }, to],
        };
        let mut at = from;
        for bend in bends {
            while let Some(next) = at.steps_toward(bend).next() {
                at = next;
                let is_wet = matches!(self.terrain(at), Terrain::Deep | Terrain::Shallows);
                self.cover(at, if is_wet { Terrain::Bridge } else { Terrain::Road });
            }
        }
    }

    fn cover(&mut self, at: Tile, terrain: Terrain) {
        if let Some(index) = index(at) {
            self.tiles[index] = terrain;
        }
    }
}

/// The ground levels out, and the trees thin out, toward a village.
fn wilderness(from_square: f32, height: f32, woods: f32) -> Terrain {
    let wildness = ((from_square - Land::CLEARING) / 3.0).clamp(0.0, 1.0);
    match height * wildness {
        ..-0.36 => Terrain::Deep,
        ..-0.18 => Terrain::Shallows,
        ..-0.10 => Terrain::Sand,
        0.40.. => Terrain::Rock,
        _ if woods + wildness * 0.45 > 0.38 && from_square > 5.0 => Terrain::Forest,
        _ => Terrain::Grass,
    }
}

fn noise(rng: &mut Rng, frequency: f32) -> impl Fn(Tile) -> f32 + use<> {
    let mut noise = FastNoiseLite::with_seed(rng.i32(..));
    noise.set_frequency(Some(frequency));
    noise.set_fractal_type(Some(FractalType::FBm));
    move |at| noise.get_noise_2d(f32::from(at.x), f32::from(at.y))
}

fn grid(width: i16, height: i16) -> impl Iterator<Item = Tile> {
    (0..height).flat_map(move |y| (0..width).map(move |x| Tile { x, y }))
}

fn index(at: Tile) -> Option<usize> {
    let is_inside = (0..Land::WIDTH).contains(&at.x) && (0..Land::HEIGHT).contains(&at.y);
    is_inside.then(|| at.y as usize * Land::WIDTH as usize + at.x as usize)
}
