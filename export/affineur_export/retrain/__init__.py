"""From the queue's labels to a new bundle, which replaces the served one if it passes a comparison."""
