//! Everstate's side of the world file rows.

use std::{
    error::Error,
    iter,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use bevy::prelude::*;
use everstate_bevy::prelude::*;

use super::{CHANGE, WARM_UP, pause::Pause};
use crate::{
    server::{Server, Wait},
    standard::{Change, HEALTH_LIMIT, Shape, Vitals},
};

/// Where the next frame is to save the world.
#[derive(Resource, Default)]
struct Request(Option<PathBuf>);

impl Server {
    pub(super) fn populate(shape: Shape, entities: usize) -> Result<Self, Box<dyn Error>> {
        let mut server = Self::empty(shape)?;
        server.app.init_resource::<Request>().add_systems(Update, save_on_request);
        server.spawn(entities);
        Ok(server)
    }

    /// Gives a new server with the file's entities, and the time until they were live.
    pub(super) fn load(shape: Shape, path: &Path) -> Result<(Self, Wait), Box<dyn Error>> {
        let (mut server, opening) = Self::open(shape, WorldSetup::server().start_from(path))?;
        if shape == Shape::Flat {
            return Ok((server, opening));
        }
        let chunks = server.load_containers(&shape.chunks())?;
        let event = opening.event + opening.rest_of_frame + chunks.event;
        let slowest_frame = opening.slowest_frame.max(chunks.slowest_frame);
        Ok((server, Wait { event, slowest_frame, ..chunks }))
    }

    /// Changes the world, so that the last save is of no use. Then saves it at rest, and gives the
    /// time until that was durable.
    pub(super) fn save(&mut self, path: &Path) -> Result<Duration, Box<dyn Error>> {
        self.tick(CHANGE);
        self.plan().set(Change::Rest);
        self.request_save(path);
        Ok(self.wait()?.event)
    }

    /// Times `baseline` ticks with no save, and then the ticks of a save, in a changing world.
    ///
    /// What changed after the cut is undone at the end, so the world should equal the file.
    pub(super) fn pause(&mut self, path: &Path, baseline: usize) -> Result<Pause, Box<dyn Error>> {
        let ticks = iter::repeat_with(|| self.tick(CHANGE));
        let baseline = ticks.skip(WARM_UP).take(baseline).collect();

        let start = Instant::now();
        self.request_save(path);
        let (mut saving, mut late_hits) = (vec![self.tick(CHANGE)], Vec::new());
        while self.outcome(start)?.is_none() {
            saving.push(self.tick(CHANGE));
            late_hits.extend_from_slice(self.plan().hits());
        }
        for (entity, amount) in late_hits {
            let mut vitals = self.world().get_mut::<Vitals>(entity).expect("nothing is despawned");
            vitals.health = (vitals.health + HEALTH_LIMIT - amount) % HEALTH_LIMIT;
        }
        Ok(Pause { baseline, saving })
    }

    /// A system makes the request in the next frame, so that its cost is timed.
    fn request_save(&mut self, path: &Path) {
        self.world().resource_mut::<Request>().0 = Some(path.to_owned());
    }
}

fn save_on_request(mut request: ResMut<Request>, mut commands: Commands) {
    if let Some(path) = request.0.take() {
        commands.save_world(SaveFile::to(path));
    }
}
