# @package hydra.sweeper
direction: maximize       # the mean score of the final evaluation
storage: sqlite:///runs/studies.db
study_name: null          # named after the game, the recipe, the space and the fixed settings
n_trials: 20              # in all, over any number of commands
n_jobs: 0                 # trials drawn together; 0: as many as the launcher runs at once
max_failure_rate: 1.0     # a trial that diverges ends no study
