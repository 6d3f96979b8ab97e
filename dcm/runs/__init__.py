"""What simulation, live runs and the audit share: deployment, recording, stored runs and replay."""
