# terraform apply -invoke=action.proxmox_guest_exec.db
action "proxmox_guest_exec" "db" {
  config {
    vm_id   = 120
    command = ["touch", "/tmp/ready"]
  }
}
