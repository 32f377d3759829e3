resource "proxmox_guest_exec" "db" {
  vm_id    = 120
  command  = ["touch", "/tmp/ready"]
  triggers = { round = "1" }
}
