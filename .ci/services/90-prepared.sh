# What earlier files left running beside apt.
for job in "${preparing[@]}"; do wait "$job"; done
