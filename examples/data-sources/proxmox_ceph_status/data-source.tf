data "proxmox_ceph_status" "this" {
  node_name = "pve1"
}

output "health" {
  value = data.proxmox_ceph_status.this.health_status
}
