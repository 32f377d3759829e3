variable "node" {}
variable "pool" {}
variable "datastore" {}
variable "bridge" {}
variable "first_id" {}

resource "proxmox_virtual_environment_vm" "first" {
  vm_id       = var.first_id
  node_name   = var.node
  pool_id     = var.pool
  name        = "provider-test"
  description = "Made by make test-cluster: é, 100% & more\nSafe to remove."
  tags        = ["test", "provider"]
  started     = false
  on_boot     = false
  template    = false

  cpu { cores = 2 }
  memory { dedicated = 64 }
  disk {
    datastore_id = var.datastore
    interface    = "scsi0"
    size         = 1
  }
  network_device {
    bridge       = var.bridge
    disconnected = true
  }
  initialization {
    datastore_id = var.datastore
    ip_config {
      ipv4 { address = "192.0.2.10/24" }
    }
  }
}
