paddle_dp_add_subfolders()
