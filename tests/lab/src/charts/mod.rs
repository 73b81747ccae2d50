//! Helm charts, and the two kinds of places that serve them.

mod chart;
mod index;
mod registry;
mod repository;

pub use chart::Chart;
pub use registry::OciRegistry;
pub use repository::ChartRepository;
