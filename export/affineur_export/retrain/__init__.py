"""From the queue's labels to a new bundle, which replaces the served one only if it is no worse."""
