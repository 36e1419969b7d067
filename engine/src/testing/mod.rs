//! What tests and fuzz targets share: a model too simple to be wrong, and operations to run on it.

mod model;
mod steps;

pub use model::Model;
pub use steps::{ASSOC_TYPES, IDS, Seed, Step, declare_types};

use crate::{Class, Graph, Result};

/// Runs a step on a graph and on the model, and panics unless they agree.
pub fn agree(graph: &impl Graph, model: &mut Model, step: &Step) {
    match step {
        Step::Read(query) => {
            assert_eq!(classed(graph.query(query.clone())), Ok(model.query(query)), "{query:?}");
        }
        Step::Write(writes) => {
            assert_eq!(
                classed(graph.transact(writes.clone())),
                model.transact(writes),
                "{writes:?}"
            );
        }
    }
}

/// A result as the model gives it: errors are only their class.
pub fn classed<T>(result: Result<T>) -> Result<T, Class> {
    result.map_err(|error| error.class())
}
