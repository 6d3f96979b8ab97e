"""The form `robot`: arms whose tools follow a target. Only `kinematics` imports Pinocchio."""
