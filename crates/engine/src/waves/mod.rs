//! Launching a lane's waves, one run for each.
