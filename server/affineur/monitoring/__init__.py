"""What a server counts about its requests and its predictions, and how far those have drifted."""
