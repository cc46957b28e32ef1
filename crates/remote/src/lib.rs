//! Carries attempts and checks to workers, as Temporal activities.
