"""The forms of [equation]. Each implements `problem.Problem`, and `forms.PROBLEM_CLASSES` lists them."""
